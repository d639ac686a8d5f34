# shellcheck shell=bash
debian python3-venv
venv python-lint /usr/bin/python3 'ruff==0.17.*' 'mypy==2.5.*' types-gdb ipython pytest
"$SCOVILLE_TOOLS/python-lint/bin/ruff" check --quiet --no-cache --exclude tests/workloads .
find . -name '*.py' -not -path '*/tests/*' -not -path './target/*' -not -path '*/node_modules/*' -print0 |
    xargs -0 -r "$SCOVILLE_TOOLS/python-lint/bin/mypy" --strict --cache-dir target/mypy
