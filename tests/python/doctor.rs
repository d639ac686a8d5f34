//! The doctor's advice for Python's builds.

use crate::suite_native::doctor::{assert_cured, project};
use crate::support::*;

#[test]
fn the_meson_and_python_fixes_work() {
    let Some(bin) = installed("cython-3/bin") else { return };
    let with_tools =
        |script: &str| format!("export PATH={}:$PATH PIP_TARGET=$PWD/site PIP_UPGRADE=1; {script}", bin.display());
    let scratch = project();
    scratch.write("meson.build", "project('p', 'c')\nexecutable('p', 'p.c')\n");
    scratch.sh(&with_tools("meson setup build -Db_sanitize=undefined && meson compile -C build"));
    assert_cured(&scratch, "build", &["unoptimized", "checks-enabled"], with_tools);

    let scratch = Scratch::with(&[]);
    scratch.write("m.c", "void *PyInit_m(void) { return 0; }\n");
    scratch.write("setup.py", "from setuptools import *\nsetup(ext_modules=[Extension('m', ['m.c'])])\n");
    scratch.sh(&with_tools("CFLAGS='-O0 -g' python setup.py build_ext --inplace"));
    assert_cured(&scratch, "build", &["unoptimized"], with_tools);

    scratch.write("meson.build", "project('m', 'c', version: '1')\nimport('python').find_installation(pure: false).extension_module('m', 'm.c', install: true)\n");
    scratch.write("pyproject.toml", "[build-system]\nbuild-backend = 'mesonpy'\nrequires = []\n");
    scratch.sh(&with_tools("rm -r build setup.py; pip install --no-build-isolation ."));
    assert_cured(&scratch, "site", &["no-debug-info"], with_tools);
}
