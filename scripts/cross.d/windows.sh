# shellcheck shell=bash
# Windows x86-64: MinGW, and Wine to run what it builds.

# Wine 8 lacks the library from which Rust's standard library takes random numbers, so the prefix gets a stand-in.
make_wine_prefix() (
    export WINEPREFIX="$SCOVILLE_TOOLS/wine" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
    wineboot --init 2>/dev/null && wineserver --wait &&
        x86_64-w64-mingw32-gcc -shared -O2 tests/fixtures/windows/random.c -ladvapi32 \
            -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
)

debian gcc-mingw-w64-x86-64-win32 wine wine64 clang lld nim
once wine make_wine_prefix
cross_build x86_64-pc-windows-gnu x86_64-w64-mingw32-gcc
