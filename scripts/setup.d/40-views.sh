# shellcheck shell=bash
# What writes libvips profiles and ranks, and what reads the exports.
debian libvips-tools chromium firefox-esr fonts-dejavu-core golang-go openmpi-bin libopenmpi-dev libdevel-nytprof-perl libxml2-utils
# What writes the perf.data files that scoville reads.
debian linux-perf
# shellcheck source=scripts/node.sh
source scripts/node.sh
# What decodes pushed profiles.
debian python3-venv openssl
venv otlp /usr/bin/python3 'opentelemetry-proto==1.45.*'
