//! Compiles `library/` into the two shared objects that this crate embeds: one with the heap's hooks, one without.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn compile(source: &Path, arguments: &[&str], output: &Path) {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).args(arguments).args(["--edition=2024", "--target", &variable("TARGET"), "-o"]).arg(output);
    rustc.args(["-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort", "-Cforce-unwind-tables", "-Cstrip=debuginfo"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    // Other flags, such as those for coverage or a sanitizer, would bring a runtime into the program.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let mut flags = flags.split('\x1f');
    while let Some(flag) = flags.next() {
        if flag.starts_with("--sysroot") {
            rustc.arg(flag).args((flag == "--sysroot").then(|| flags.next()).flatten());
        }
    }
    assert!(rustc.status().expect("cannot run rustc").success(), "{} did not compile", source.display());
}

fn main() {
    let (folder, vm) = (PathBuf::from(variable("OUT_DIR")), variable("DEP_SCOVILLE_VM_SOURCES"));
    let libraries = [("agent.so", "--cfg=sampler"), ("agent-heap.so", "--cfg=heap")];
    println!("cargo::rerun-if-changed=library\ncargo::rerun-if-changed=shared");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        for (name, _) in libraries {
            std::fs::write(folder.join(name), []).expect("cannot write to the build folder");
        }
        return;
    }
    println!("cargo::rerun-if-changed={vm}");
    let rlib = folder.join("libscoville_vm.rlib");
    compile(&Path::new(&vm).join("lib.rs"), &["--crate-name=scoville_vm", "--crate-type=rlib"], &rlib);
    let uses_vm = format!("--extern=scoville_vm={}", rlib.display());
    for (name, cfg) in libraries {
        // Every symbol is bound at once, so that a signal handler never enters the loader.
        let link = "-Clink-arg=-Wl,-z,defs,-z,nodelete,-z,now";
        let arguments = ["--crate-name=scoville_agent", "--crate-type=cdylib", &uses_vm, link, cfg];
        compile(Path::new("library/lib.rs"), &arguments, &folder.join(name));
    }
}
