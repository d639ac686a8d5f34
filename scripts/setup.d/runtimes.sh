# shellcheck shell=bash
debian clang lld gfortran musl-tools default-jdk-headless golang-go linux-perf
command -v node >/dev/null || debian nodejs
conda node nodejs=24
conda go go-nocgo=1.26
conda nim-2 nim=2
