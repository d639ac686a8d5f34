//! Python's packages: where one is installed, and how to rebuild its extension modules.

use crate::origin::Origin;
use crate::recipe::folders_above;
use crate::{Binary, Recipe, rust};
use scoville_binary::sniff::on_path;
use scoville_profile::text;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const MESON_PYTHON: &str = "pip install --no-build-isolation -Cbuild-dir=build -Csetup-args=-Ddebug=true .";
const SETUPTOOLS: &str = "CFLAGS='-O2 -g -DNDEBUG' python setup.py build_ext --inplace --force";
const SPIN: &str = "spin build --clean -- -Dbuildtype=debugoptimized -Db_ndebug=true  # untested";

/// For an extension module whose project is not at hand.
pub const BUILD_FOR_LINES: &str =
    "Rebuild it with debug info and no assertions, and keep the build folder. With meson-python:
pip install --no-build-isolation -Cbuild-dir=build -Csetup-args=-Ddebug=true .
With setuptools: CFLAGS='-O2 -g -DNDEBUG' python setup.py build_ext --inplace --force";

pub fn recipe(binary: &Binary) -> Option<Recipe> {
    let is_extension = binary.has_function_with_prefix("PyInit_") && !binary.is_interpreter();
    let is_distributions = !binary.is_own && Origin::of(&binary.image.path) == Origin::Distribution;
    if !is_extension || is_distributions || rust::built(binary) {
        return None;
    }
    let found = folders_above(binary).find_map(project_in).or_else(|| Recipe::of_nearest_build_folder(binary));
    // Which tool built it is not known then, so no tool's command applies.
    let for_installed =
        "It came in a package. Use `--mine` for your lines that call it, or build it from its source with `-g`.";
    found.or_else(|| (!binary.is_own).then(|| Recipe::by(for_installed)))
}

fn project_in(folder: &Path) -> Option<Recipe> {
    let project = std::fs::read_to_string(folder.join("pyproject.toml")).unwrap_or_default();
    let command = if project.contains("[tool.spin") {
        SPIN
    } else if project.contains("mesonpy") {
        MESON_PYTHON
    } else if folder.join("setup.py").exists() {
        SETUPTOOLS
    } else {
        return None;
    };
    Some(Recipe::run_in(folder, command))
}

/// Where the Python on PATH would import it from.
pub fn find(name: &Path) -> Option<PathBuf> {
    const FIND: &str = "import importlib.util, sys; spec = importlib.util.find_spec(sys.argv[1])
print(next(iter(spec.submodule_search_locations or [spec.origin])), end='')";
    let python = on_path("python3".as_ref()).or_else(|| on_path("python".as_ref()))?;
    let output = Command::new(python).args(["-c", FIND]).arg(name).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| text::to_path(&output.stdout))
}
