# shellcheck shell=bash
debian rake ruby-bundler ruby-concurrent ruby-railties ruby-actionpack ruby-actionview pkg-config python3-dev tmux
install_rubies
