# shellcheck shell=bash
# Node.js and the npm packages that test and lint the HTML report. Building scoville needs none of them.

install_npm() {
    mkdir -p "$SCOVILLE_TOOLS/npm" &&
        PATH="$SCOVILLE_TOOLS/node/bin:$PATH" npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$SCOVILLE_TOOLS/npm" "$@"
}

conda node nodejs=24
once npm install_npm playwright-core@1 puppeteer-core@24 speedscope@1.25.0 ajv@8 @firefox-devtools/profiler-cli@0.10.0 \
    typescript@5 eslint@9 @eslint/js@9 globals@16
