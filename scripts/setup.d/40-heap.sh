# shellcheck shell=bash
debian libjemalloc2 libtcmalloc-minimal4 libmimalloc2.0
