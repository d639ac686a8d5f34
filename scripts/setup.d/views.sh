# shellcheck shell=bash
# What writes libvips profiles and ranks, and what reads the exports.
debian libvips-tools openmpi-bin libopenmpi-dev golang-go libdevel-nytprof-perl libxml2-utils tmux
install_browsers
install_cython
