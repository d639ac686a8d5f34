#!/usr/bin/env bash
# The timeline against vipsprofile, and the report and the HTML page at a million samples.
# BIG_VIPS_PROFILE may name a libvips profile to use in place of the one made here.
scoville=$(realpath "${SCOVILLE:?set SCOVILLE to the binary to measure}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
debian build-essential libvips-tools python3-cairo time chromium >&2
source scripts/toolsets.sh
install_node >&2

repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# measure NAME COMMAND...
measure() {
    local began seconds
    began=$(date +%s%N)
    /usr/bin/time -o memory -f %M "${@:2}" >output
    seconds=$(awk "BEGIN { printf \"%.3f\", ($(date +%s%N) - $began) / 1e9 }")
    echo "$1: $seconds s, $(($(<memory) / 1024)) MiB"
}

size() {
    echo "$1: $(($(stat -c %s "$2") / 1000)) KB"
}

# repeated FILE N: a libvips profile in which everything happens N times over. Its lists are newest first.
repeated() {
    awk -v times="$2" '
        function flush(  round, at) {
            for (round = times - 1; count && round >= 0; round--) {
                for (at = 1; at <= count; at++) printf "%.0f ", list[at] + (sizes ? 0 : round * (last - first + 1))
                print ""
            }
            count = 0
        }
        /^gate:/ { is_memory = $2 == "memory" }
        /^[a-z]/ { flush(); sizes = is_memory && $1 == "stop:"; if (NR > FNR) print; next }
        NR > FNR { for (i = 1; i <= NF; i++) list[++count] = $i; next }
        !sizes { for (i = 1; i <= NF; i++) { if (!first || $i < first) first = $i; if ($i > last) last = $i } }
        END { flush() }' "$1" "$1"
}

if [ -n "${BIG_VIPS_PROFILE:-}" ]; then
    cp "$BIG_VIPS_PROFILE" vips-profile.txt
else
    repeated "$repository/tests/fixtures/vips/sharpen-8.14.txt" 161 >vips-profile.txt
fi
repeated vips-profile.txt 10 >tenfold.txt
echo "libvips profile: $("$scoville" timeline | sed -n 1p)"
measure "timeline --svg" "$scoville" timeline --svg ours.svg
size "timeline SVG" ours.svg
measure "vipsprofile" /usr/bin/python3 /usr/bin/vipsprofile
size "vipsprofile SVG" vips-profile.svg
measure "timeline --svg, ten times the events" "$scoville" timeline tenfold.txt --svg tenfold.svg
size "timeline SVG, ten times the events" tenfold.svg

gcc -O2 -g -pthread -fno-optimize-sibling-calls "$repository/bench/cases/branching.c" -o branching
"$scoville" --rate 40000 ./branching 14 2>/dev/null
tenfold=(profile.scov{,,,,,,,,,})
export NODE_PATH="$SCOVILLE_TOOLS/npm/node_modules" CHROMIUM=/usr/bin/chromium

# views LABEL PROFILE...
views() {
    measure "report, $1" "$scoville" report "${@:2}"
    echo "$1: $(grep -oE '^[0-9]+ samples' output)"
    measure "export to HTML, $1" "$scoville" export "${@:2}" --format html -o report.html
    size "HTML, $1" report.html
    echo "HTML interactive, $1: $("$SCOVILLE_TOOLS/node/bin/node" "$repository/tests/readers/report.cjs" timed report.html)"
}

views "one recording" profile.scov
views "the recording ten times" "${tenfold[@]}"
