# shellcheck shell=bash
debian rubocop
/usr/bin/ruby /usr/bin/rubocop --lint --cache false --force-default-config --format quiet include
