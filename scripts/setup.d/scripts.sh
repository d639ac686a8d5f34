# shellcheck shell=bash
install_pythons
install_rubies
install_science
conda uv uv
# What decodes pushed profiles.
debian golang-go openssl
venv otlp /usr/bin/python3 'opentelemetry-proto==1.45.*'
