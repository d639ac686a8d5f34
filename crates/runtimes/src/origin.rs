//! Where an installed binary came from, which decides what its user can do about it.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Wheel,
    Conda,
    Distribution,
    Other,
}

impl Origin {
    pub fn of(path: &Path) -> Self {
        let is_under = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
        if is_under(&["/bin", "/sbin", "/lib", "/lib64", "/usr"]) && !is_under(&["/usr/local"]) {
            return Self::Distribution;
        }
        // pip installs into conda's environments too. Only a wheel has its libraries in a `.libs` folder.
        let is_bundled = path.parent().and_then(Path::extension).is_some_and(|ending| ending == "libs");
        if !is_bundled && path.ancestors().any(|folder| folder.join("conda-meta").is_dir()) {
            return Self::Conda;
        }
        let is_package = path.iter().any(|part| part == "site-packages" || part == "dist-packages");
        if is_package { Self::Wheel } else { Self::Other }
    }

    /// How to get lines for it.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Distribution => {
                "Set DEBUGINFOD_URLS, or install its debug package: the package's name with `-dbgsym` on Debian and \
                 Ubuntu, `dnf debuginfo-install` on Fedora."
            }
            Self::Wheel => {
                "It came in a wheel, which has no debug package. Use `--mine` for your lines that call it, or build it \
                 from source with `-g`."
            }
            Self::Conda => {
                "It lies in a conda environment, and has no debug package. Use `--mine` for your lines that call it, or \
                 build it from source with `-g`."
            }
            Self::Other => "Use `--mine` for your lines that call it, or build it from source with `-g`.",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_distributions_binary_has_a_debug_package() {
        for (path, origin) in [
            ("/usr/lib/x86_64-linux-gnu/libz.so.1", Origin::Distribution),
            ("/usr/lib/python3/dist-packages/numpy/core/_umath.so", Origin::Distribution),
            ("/usr/local/lib/python3.11/dist-packages/numpy.libs/libopenblas.so", Origin::Wheel),
            ("/no/venv/lib/python3.12/site-packages/pyarrow/libarrow.so", Origin::Wheel),
            ("/usr/local/lib/libvips.so", Origin::Other),
        ] {
            assert_eq!(Origin::of(Path::new(path)), origin);
            assert_eq!(origin.advice().contains("dbgsym"), origin == Origin::Distribution);
        }
    }
}
