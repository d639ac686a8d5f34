//! Compiles `library/` into the two shared objects that this crate embeds: one with the heap's hooks, one without.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

macro_rules! wrapped {
    ($($next:ident $name:literal $(on_x86_64 $version:literal)?;)* #[heap] $($rest:tt)*) => {
        /// Each function that is exported in one version only, with that version.
        const VERSIONED: &[(&str, &[&str])] = &[$(($name, &[$($version)?])),*];
    };
}

include!("library/wrapped.rs");

fn compile(source: &Path, arguments: &[&str]) {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).args(arguments).args(["--edition=2024", "--target", &variable("TARGET")]);
    rustc.args(["-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort", "-Cforce-unwind-tables"]);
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

/// It also hides Rust's own symbols.
fn version_script() -> String {
    let mut versions = BTreeMap::<&str, String>::new();
    for (name, version) in VERSIONED.iter().filter(|_| variable("CARGO_CFG_TARGET_ARCH") == "x86_64") {
        version.iter().for_each(|version| *versions.entry(version).or_default() += &format!("{name}; "));
    }
    let nodes = versions.iter().map(|(version, names)| format!("{version} {{ global: {names}}};\n"));
    nodes.chain(["SCOVILLE { local: _R*; _ZN*; __rust*; anon.*; DW.ref.*; };\n".to_owned()]).collect()
}

/// rustc cannot give an export a version, so the C compiler links. Every symbol is bound at once, so that a signal
/// handler never enters the loader.
fn link(inputs: [PathBuf; 2], script: &Path, output: &Path) {
    let mut linker = Command::new(env::var("RUSTC_LINKER").unwrap_or("cc".into()));
    linker.args(["-shared", "-Wl,-z,defs,-z,nodelete,-z,now,-z,relro,-z,noexecstack,--gc-sections,--strip-debug"]);
    linker.arg(format!("-Wl,--version-script={}", script.display())).args(inputs);
    linker.args(["-Wl,--no-as-needed", "-ldl", "-o"]).arg(output);
    assert!(linker.status().expect("cannot run the linker").success(), "{} did not link", output.display());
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
    compile(
        &Path::new(&vm).join("lib.rs"),
        &["--crate-name=scoville_vm", "--crate-type=rlib", "--out-dir", &variable("OUT_DIR")],
    );
    let uses_vm = format!("--extern=scoville_vm={}", rlib.display());
    let (script, object, archive) = (folder.join("versions"), folder.join("agent.o"), folder.join("libagent.a"));
    std::fs::write(&script, version_script()).expect("cannot write to the build folder");
    let emit = format!("--emit=obj={},link={}", object.display(), archive.display());
    for (name, cfg) in libraries {
        let arguments = ["--crate-name=scoville_agent", "--crate-type=staticlib", &uses_vm, &emit, cfg];
        compile(Path::new("library/lib.rs"), &arguments);
        link([object.clone(), archive.clone()], &script, &folder.join(name));
    }
}
