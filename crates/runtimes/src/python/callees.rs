//! Decorators and imports, as the callees of a line.

use crate::AsCallee;

pub const IMPORTERS: &[&str] = &["_find_and_load", "_handle_fromlist", "_gcd_import", "_lock_unlock_module"];

pub fn of(function: &str, file: Option<&str>) -> Option<AsCallee> {
    if IMPORTERS.contains(&function) {
        return Some(AsCallee::Alias("import".into()));
    }
    if function == "<module>" {
        return Some(AsCallee::Alias(format!("import {}", package(file?)?)));
    }
    is_wrapper(function).then_some(AsCallee::Wrapper)
}

fn is_wrapper(function: &str) -> bool {
    // Before 3.11 a name does not say that its function is nested.
    let Some((_, name)) = function.rsplit_once("<locals>.") else {
        return ["wrapper", "wrapped", "inner", "import_module"].contains(&function) || function.ends_with("__get__");
    };
    name.contains("wrap")
        || ["inner", "decorat", "new_"].iter().any(|start| name.starts_with(start))
        || ["fun", "helper"].contains(&name)
}

/// The top package that a file belongs to.
fn package(file: &str) -> Option<&str> {
    if let Some(frozen) = file.strip_prefix("<frozen ") {
        return frozen.split(['.', '>']).next();
    }
    let is_root = |part: &&str| part.ends_with("-packages") || part.starts_with("python3");
    let mut parts = file.rsplit('/').filter(|&part| part != "__init__.py");
    let is_installed = parts.clone().skip(1).any(|part| is_root(&part));
    let name = if is_installed { parts.take_while(|part| !is_root(part)).last() } else { parts.next() }?;
    Some(name.trim_end_matches(".py")).filter(|name| !name.starts_with('<'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_belongs_to_its_top_package() {
        for (file, expected) in [
            ("/v/lib/python3.12/site-packages/pandas/core/api.py", "pandas"),
            ("/usr/lib/python3/dist-packages/six.py", "six"),
            ("/usr/lib/python3.11/json/__init__.py", "json"),
            ("/src/shop/__init__.py", "shop"),
            ("<frozen importlib.util>", "importlib"),
        ] {
            assert_eq!(package(file), Some(expected));
        }
    }

    #[test]
    fn only_a_nested_function_is_a_wrapper_by_part_of_its_name() {
        assert!(is_wrapper("_fit_context.<locals>.decorator.<locals>.wrapper") && is_wrapper("inner"));
        assert!(!is_wrapper("wrap") && !is_wrapper("TextWrapper.wrap") && !is_wrapper("namedtuple.<locals>._replace"));
    }
}
