# shellcheck shell=bash
command -v node >/dev/null || debian nodejs
for version in 1.10 1.12; do
    conda "julia-$version" "julia=$version"
done
