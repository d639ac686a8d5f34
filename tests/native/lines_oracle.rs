//! Our lines and inlined calls against those of elfutils, on the C library.

use crate::support::{Scratch, on_path, skip, text};
use scoville_binary::{DebugInfo, DebugSearch, Image, Storage, Symbols, UnwindTables};
use std::process::Command;

const ADDRESSES: usize = 12_000;

fn file_and_line(path: &str, line: u32) -> String {
    format!("{}:{line}", path.rsplit('/').next().unwrap())
}

/// elfutils drops or misplaces an inlined call at about one address in a thousand; LLVM settles those.
fn second_opinion(binary: &std::path::Path, address: u64) -> Vec<String> {
    let mut command = Command::new("llvm-symbolizer");
    let answer = crate::support::output_of(command.args(["-f=none", "-s", &format!("{address:#x}"), "-e"]).arg(binary));
    text(&answer.stdout).lines().filter_map(|line| Some(line.rsplit_once(':')?.0.to_owned())).collect()
}

#[test]
fn lines_agree_with_elfutils() {
    let (Some(oracle), Some(path)) = (on_path("eu-addr2line"), on_path("/usr/lib/x86_64-linux-gnu/libc.so.6")) else {
        return;
    };
    let (image, search, storage) = (Image::open(&path).unwrap(), DebugSearch::default(), Storage::default());
    let files = search.find(&image);
    let Some(debug) = DebugInfo::load(&storage, &image, &files, &search).unwrap() else {
        return skip("libc6-dbg is missing");
    };
    let symbols = Symbols::of(&image, files.with_symbols(), &UnwindTables::of(&image));
    let all: Vec<u64> = symbols.iter().flat_map(|symbol| symbol.range.clone().step_by(7)).collect();
    let addresses: Vec<u64> = all.iter().step_by(all.len() / ADDRESSES).copied().collect();

    let scratch = Scratch::with(&[]);
    scratch.write("addresses", addresses.iter().map(|address| format!("{address:#x}\n")).collect::<String>());
    let input = std::fs::File::open(scratch.path("addresses")).unwrap();
    let answers = text(&Command::new(oracle).args(["-a", "-i", "-e"]).arg(&path).stdin(input).output().unwrap().stdout);
    let answers = format!("\n{answers}");
    let (mut compared, mut different) = (0, Vec::new());
    for (&address, answer) in addresses.iter().zip(answers.split("\n0x").skip(1)) {
        let place = |line: &str| {
            line.split_once(':')
                .map(|(path, rest)| file_and_line(path, rest.split(':').next().unwrap().parse().unwrap_or(0)))
        };
        let theirs: Vec<String> = answer.lines().skip(1).filter_map(place).collect();
        let ours: Vec<String> = debug
            .frames(address)
            .unwrap()
            .iter()
            .rev()
            .map(|frame| file_and_line(frame.file.unwrap_or("??"), frame.line.unwrap_or(0)))
            .collect();
        if theirs.iter().all(|place| !place.starts_with("??")) {
            compared += 1;
            let is_wrong = ours != theirs && ours != second_opinion(&path, address);
            different.extend(is_wrong.then(|| format!("{address:#x}: {ours:?} against {theirs:?}")));
        }
    }
    assert!(
        compared >= 10_000 && different.is_empty(),
        "{} of {compared}: {:#?}",
        different.len(),
        &different[..different.len().min(8)]
    );
}
