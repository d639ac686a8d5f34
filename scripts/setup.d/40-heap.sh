# shellcheck shell=bash
debian libjemalloc2
