# shellcheck shell=bash
source scripts/toolsets.sh
install_node
(
    export PATH="$SCOVILLE_TOOLS/npm/node_modules/.bin:$SCOVILLE_TOOLS/node/bin:$PATH" NODE_PATH="$SCOVILLE_TOOLS/npm/node_modules"
    eslint --config scripts/eslint.config.cjs crates/export/page scripts tests/readers
    tsc --project crates/export/page
)
