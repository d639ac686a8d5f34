# shellcheck shell=bash
# Tools that more than one suite needs. Building scoville needs none of them.

PYTHONS=(3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15)
RUBIES=(2.7 3.2 3.3 3.4 4.0)

install_python() {
    case $1 in
    *t) conda "python-$1" "python=${1%t}" python-freethreading ;;
    *) conda "python-$1" "python=$1" ;;
    esac
}

install_pythons() {
    local version
    for version in "${PYTHONS[@]}"; do install_python "$version"; done
}

install_rubies() {
    local version
    debian ruby ruby-dev puma
    for version in "${RUBIES[@]}"; do conda "ruby-$version" "ruby=$version"; done
}

install_julias() {
    conda julia-1.10 julia=1.10
    conda julia-1.12 julia=1.12
}

install_cython() {
    debian ninja-build pkg-config
    install_python 3.12
    venv cython-3 "$SCOVILLE_TOOLS/python-3.12/bin/python" 'cython>=3.1,<4' meson-python setuptools pytest scikit-image==0.26.0
}

# Libraries that work on threads of their own, or switch stacks.
install_science() {
    install_python 3.12
    venv science "$SCOVILLE_TOOLS/python-3.12/bin/python" numpy pandas scikit-learn polars pyarrow numba tbb gevent jinja2
}

make_npm() {
    mkdir -p "$SCOVILLE_TOOLS/npm" &&
        PATH="$SCOVILLE_TOOLS/node/bin:$PATH" npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$SCOVILLE_TOOLS/npm" "$@"
}

# Node.js, and the packages that test and lint the HTML report.
install_node() {
    conda node nodejs=24
    once npm make_npm playwright-core@1 puppeteer-core@24 speedscope@1.25.0 ajv@8 @firefox-devtools/profiler-cli@0.10.0 \
        typescript@5 eslint@9 @eslint/js@9 globals@16
}

install_browsers() {
    debian chromium firefox-esr fonts-dejavu-core
    install_node
}
