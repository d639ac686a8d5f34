//! Runs the target named in `FUZZ_TARGET` under libFuzzer, in a folder of its own, or else lists the targets.
//! See `scripts/fuzz`.

#![no_main]

use scoville_fuzz::{TARGETS, Target};
use std::sync::LazyLock;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = std::env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(0)
    };
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn write_seeds_and_words() -> std::io::Result<()> {
    std::fs::create_dir_all("corpus")?;
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        std::fs::write(format!("corpus/seed-{number}"), seed)?;
    }
    let entry = |word: &[u8]| format!("\"{}\"\n", word.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>());
    std::fs::write("words", TARGET.words().map(entry).collect::<String>())
}

libfuzzer_sys::fuzz_target!(init: write_seeds_and_words().expect("the folder is writable"), |bytes: &[u8]| {
    (TARGET.check)(bytes)
});
