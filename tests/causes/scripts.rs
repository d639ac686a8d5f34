//! Causes in Python, Cython, Ruby and Julia.

use super::{assert_cause, assert_pairs, causes_of, scratch};
use crate::support::{User, installed};

const SCIENCE: &str = "science/bin/python";

#[test]
fn lists_arrays_and_tables() {
    let Some(python) = installed(SCIENCE) else { return };
    let (scratch, python) = (scratch(User::Ordinary, "true"), python.display());
    let codes = ["linear-search", "element-loop", "copying", "object-array", "no-blas", "row-loop"];
    assert_pairs(&scratch, "script.py", &format!("{python} script.py"), &codes, &["kernel"]);
    assert_pairs(&scratch, "shapes.py", &format!("{python} shapes.py"), &["row-loop", "element-loop"], &["kernel"]);
}

#[test]
fn numba_pickles_and_uncached_sources() {
    let Some(python) = installed(SCIENCE) else { return };
    let (scratch, python) = (scratch(User::Ordinary, "true"), python.display());
    let calling = scratch.marked_line("shapes.py", "    energy(values)");
    assert_cause(
        &causes_of(&scratch, &format!("{python} shapes.py dependency-chain")),
        "dependency-chain",
        "shapes.py",
        calling,
    );
    assert_cause(&causes_of(&scratch, &format!("{python} pickle_cost.py")), "serialization", "pickle_cost.py", 12);
    let uncached = causes_of(&scratch, &format!("env PYTHONPYCACHEPREFIX=/nonexistent {python} no_pyc.py"));
    assert_cause(&uncached, "no-bytecode-cache", "no_pyc.py", 5);
    assert!(causes_of(&scratch, &format!("{python} no_pyc.py")).iter().all(|it| it["code"] != "no-bytecode-cache"));
}

#[test]
fn cythons_checks_and_its_gil() {
    let Some(python) = installed("cython-3/bin/python") else { return };
    let scratch = scratch(
        User::Ordinary,
        &format!("CFLAGS='-O2 -g' {} -i -3 kernels.pyx", python.with_file_name("cythonize").display()),
    );
    scratch.write("run.py", "import kernels, sys\nkernels.main(sys.argv[1], len(sys.argv) > 2)\n");
    let command = format!("{} run.py", python.display());
    assert_pairs(&scratch, "kernels.pyx", &command, &["runtime-checks", "gil-in-loop"], &["python-calls"]);
}

#[test]
fn rubys_searches_and_exceptions() {
    let Some(ruby) = installed("ruby-3.4/bin/ruby") else { return };
    let command = format!("{} shapes.rb", ruby.display());
    assert_pairs(&scratch(User::Ordinary, "true"), "shapes.rb", &command, &["linear-search", "exceptions"], &[]);
}

#[test]
fn julias_strides_slices_globals_and_checks() {
    for julia in ["julia-1.10/bin/julia", "julia-1.12/bin/julia"].into_iter().filter_map(installed) {
        let (scratch, julia) = (scratch(User::Ordinary, "true"), julia.display());
        assert_pairs(&scratch, "kernels.jl", &format!("{julia} kernels.jl"), &["strided-access", "allocation"], &[]);
        assert_pairs(&scratch, "shapes.jl", &format!("{julia} shapes.jl"), &["dispatch", "runtime-checks"], &[]);
        causes_of(&scratch, &format!("{julia} julia_asm_has_no_shares.jl"));
        let listing = scratch.sh("./scoville annotate --asm --only by_rows");
        let instructions = || listing.lines().skip_while(|line| !line.starts_with("by_rows "));
        assert!(
            instructions().any(|line| line.contains("% ")) && instructions().any(|line| line.contains("sin_")),
            "{listing}"
        );
    }
}
