//! Which build system made a binary, and what to tell that system.

use crate::Build;
use scoville_profile::text;
use std::path::{Path, PathBuf};

const MESON_PYTHON: &str = "pip install --no-build-isolation -Cbuild-dir=build -Csetup-args=-Ddebug=true .";
const SETUPTOOLS: &str = "CFLAGS='-O2 -g -DNDEBUG' python setup.py build_ext --inplace --force";

/// For a Python extension whose project is not at hand.
pub const PYTHON_BUILD_FOR_LINES: &str = "Rebuild it with debug info, and keep the build folder. With meson-python:
pip install --no-build-isolation -Cbuild-dir=build -Csetup-args=-Ddebug=true .
With setuptools: CFLAGS='-O2 -g -DNDEBUG' python setup.py build_ext --inplace --force";

const JULIA: &str = "Build Julia from source with these lines in Make.user (untested):
USE_BINARYBUILDER_LLVM = 0
LLVM_DEBUG = Symbols
LLVM_ASSERTIONS = 0
FORCE_ASSERTIONS = 0";

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Lines,
    Speed,
    NoAssertions,
    NoInstruments,
    ReleaseRuntime,
}

/// A path is the folder in which the fix is run.
pub enum BuildSystem {
    Compiler,
    CMake(PathBuf),
    Meson(PathBuf),
    MesonPython(PathBuf),
    Spin(PathBuf),
    Setuptools(PathBuf),
    SomePython,
    Cargo,
    Nim,
    Mkmf(PathBuf),
    Julia,
    Distribution,
}

fn python_project(folder: &Path) -> Option<BuildSystem> {
    let project = std::fs::read_to_string(folder.join("pyproject.toml")).unwrap_or_default();
    let system = match () {
        _ if project.contains("[tool.spin") => BuildSystem::Spin,
        _ if project.contains("mesonpy") => BuildSystem::MesonPython,
        _ if folder.join("setup.py").exists() => BuildSystem::Setuptools,
        _ => return None,
    };
    Some(system(folder.to_owned()))
}

fn build_folder(folder: &Path) -> Option<BuildSystem> {
    let system = match () {
        _ if folder.join("CMakeCache.txt").exists() => BuildSystem::CMake,
        _ if folder.join("meson-private").exists() => BuildSystem::Meson,
        _ if folder.join("extconf.rb").exists() => BuildSystem::Mkmf,
        _ => return None,
    };
    Some(system(folder.to_owned()))
}

fn run_in(folder: &Path, command: &str) -> String {
    format!("cd '{}' && {command}", text::from_path(folder).replace('\'', r"'\''"))
}

impl BuildSystem {
    pub fn of(build: &Build) -> Self {
        let path = &build.image.path;
        // The folders above an installed file are those of whoever installed it.
        let folders = || path.ancestors().skip(1).take(if build.is_own { 8 } else { 0 });
        let is_extension = build.defines("PyInit_") && !build.defines("_PyEval_EvalFrameDefault");
        if build.name.starts_with("libjulia") || (build.name.starts_with("libLLVM") && build.name.contains("jl")) {
            Self::Julia
        } else if is_extension && !build.is_rust() && !path.iter().any(|part| part == "lib-dynload") {
            let found = folders().find_map(python_project).or_else(|| folders().find_map(build_folder));
            found.unwrap_or(Self::SomePython)
        } else if !build.is_own {
            Self::Distribution
        } else if build.is_nim() {
            Self::Nim
        } else if build.is_rust() {
            Self::Cargo
        } else {
            folders().find_map(build_folder).unwrap_or(Self::Compiler)
        }
    }

    pub fn fix(&self, goal: Goal) -> String {
        let advice = match (self, goal) {
            (Self::Julia, _) => JULIA,
            (_, Goal::ReleaseRuntime) => "Use a release build of that runtime, and rebuild against it.",
            (Self::Meson(folder), _) => {
                let options = "-Dbuildtype=debugoptimized -Db_ndebug=true -Db_sanitize=none -Db_coverage=false";
                return run_in(folder, &format!("meson configure {options} && meson compile"));
            }
            (Self::Distribution, Goal::Lines) => {
                "If it is your distribution's, set DEBUGINFOD_URLS or install its debug package: the package's name with
`-dbgsym` on Debian and Ubuntu, `dnf debuginfo-install` on Fedora. Otherwise, build it with `-g`."
            }
            (Self::Distribution, _) => "Install a release build of it.",
            (_, Goal::NoInstruments) => {
                "Remove `-fsanitize=...` and `--coverage` from the compiler's and linker's flags, and rebuild."
            }
            (Self::CMake(folder), _) => {
                return run_in(folder, "cmake -DCMAKE_BUILD_TYPE=RelWithDebInfo . && cmake --build .");
            }
            (Self::MesonPython(folder), _) => return run_in(folder, MESON_PYTHON),
            (Self::Setuptools(folder), _) => return run_in(folder, SETUPTOOLS),
            (Self::Spin(folder), _) => {
                return run_in(folder, "spin build --clean -- -Dbuildtype=debugoptimized -Db_ndebug=true  # untested");
            }
            (Self::Mkmf(folder), _) => {
                return run_in(folder, "ruby extconf.rb --with-cflags='-O2 -g -DNDEBUG -fPIC' && make clean && make");
            }
            (Self::SomePython, _) => PYTHON_BUILD_FOR_LINES,
            (Self::Nim, _) => "Compile with `nim c -d:release --debugger:native --stacktrace:off`.",
            (Self::Cargo, Goal::Lines) => {
                "Add `debug = true` under `[profile.release]` in Cargo.toml, or pass `-g` to rustc."
            }
            (Self::Cargo, _) => {
                "Build with `CARGO_PROFILE_RELEASE_DEBUG=true cargo build --release`, and use target/release."
            }
            (Self::Compiler, Goal::Lines) => "Compile with `-g`, and keep your optimisation flags.",
            (Self::Compiler, Goal::Speed) => "Compile with `-O2 -g`.",
            (Self::Compiler, Goal::NoAssertions) => "Compile with `-DNDEBUG`, unless you ship it with assertions.",
        };
        advice.to_owned()
    }
}
