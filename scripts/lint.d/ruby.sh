# shellcheck shell=bash
debian rubocop
/usr/bin/ruby /usr/bin/rubocop --lint --cache false --force-default-config --format quiet ruby
conda ruby-4.0 ruby=4.0
"$SCOVILLE_TOOLS/ruby-4.0/bin/ruby" "$SCOVILLE_TOOLS/ruby-4.0/bin/rbs" -I ruby/sig validate
