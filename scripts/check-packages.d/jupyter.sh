# shellcheck shell=bash disable=SC2154
# The installed wheel inside a real JupyterLab.
source scripts/toolsets.sh
install_browsers
"$installed/bin/pip" install -q --disable-pip-version-check jupyterlab
(
    reader=$PWD/tests/readers/lab.cjs
    mkdir "$work/lab" && cd "$work/lab" || exit
    export PATH="$installed/bin:$PATH" NODE_PATH="$SCOVILLE_TOOLS/npm/node_modules"
    CHROMIUM=$(command -v chromium) "$SCOVILLE_TOOLS/node/bin/node" "$reader"
    echo "works: JupyterLab"
)
