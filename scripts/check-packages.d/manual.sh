# shellcheck shell=bash disable=SC2154,SC2016
# Follows the README's example and the guide word for word, with the wheel in $installed.
debian python3-dev

# blocks LANGUAGE PAGE: what a page has in its code blocks of that language.
blocks() {
    sed -n '/^```'"$1"'$/,/^```$/{/^```/!p}' "$2"
}

# follow FOLDER WORDS...: runs its file `steps`, which must print all of the words.
follow() (
    cd "$1" || exit
    PATH=$installed/bin:$PATH bash -e steps >said 2>&1 || { cat said; exit 1; }
    for words in "${@:2}"; do
        tr -s ' \n' ' ' <said | grep -F -- "$words" >/dev/null || { cat said; echo "the output lacks: $words"; exit 1; }
    done
    ! grep different-output said || exit
    echo "works: $(basename "$1")"
)

mkdir "$work/README" "$work/guide"
blocks c README.md >"$work/README/slow.c"
blocks console README.md | sed -n 's/^\$ //p' >"$work/README/steps"
follow "$work/README" 'slow.c:6: strided-access' 'the loops at lines 5 and 6' 'cause gone: strided-access' 'Faster: '

blocks python docs/guide.md >"$work/guide/lines.py"
blocks sh docs/guide.md >"$work/guide/steps"
follow "$work/guide" lines.py:6 no-debug-info '_hough_transform.pyx:327: cache-misses' 'Faster: '
