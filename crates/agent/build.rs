//! Compiles `library/` into the shared object that this crate embeds.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=library\ncargo::rerun-if-changed=src/layout.rs");
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let output = PathBuf::from(variable("OUT_DIR")).join("agent.so");
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        return std::fs::write(output, []).expect("cannot write to the build folder");
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["library/lib.rs", "--crate-name=scoville_agent", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort", "-Cforce-unwind-tables", "-Cstrip=debuginfo"]);
    rustc.args(["-Clink-arg=-Wl,-z,defs,-z,nodelete", "--target", &variable("TARGET"), "-o"]).arg(output);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    // Other flags, such as those for coverage or a sanitizer, would bring a runtime into the program.
    let mut flags = flags.split('\x1f');
    while let Some(flag) = flags.next() {
        if flag.starts_with("--sysroot") {
            rustc.arg(flag).args((flag == "--sysroot").then(|| flags.next()).flatten());
        }
    }
    assert!(rustc.status().expect("cannot run rustc").success(), "the agent did not compile");
}
