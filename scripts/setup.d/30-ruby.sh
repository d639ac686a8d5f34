# shellcheck shell=bash
debian ruby ruby-dev puma rake ruby-bundler ruby-railties ruby-actionpack ruby-actionview pkg-config
for version in 2.7 3.2 3.3 3.4 4.0; do
    conda "ruby-$version" "ruby=$version"
done
