//! Scoville replaces only its own files, replaces them whole, and says "Saved" only when that is true.

use crate::support::{Scratch, User, users};
use std::os::unix::fs::MetadataExt;

const NOTES: &str = "my notes\n";

#[test]
fn a_file_that_is_not_ours_is_never_replaced() {
    let scratch = Scratch::with(&[]);
    scratch.sh("cp /bin/true program; echo my notes > notes.c; ln -s notes.c link; ./scoville true");
    let program = scratch.read("program");
    for file in ["./program", "notes.c", "link"] {
        for command in [
            format!("-o {file} touch ran"),
            format!("--html {file} touch ran"),
            format!("export --format folded -o {file}"),
            format!("timeline --svg {file}"),
        ] {
            let said = scratch.sh(&format!("! ./scoville {command}"));
            assert!(said.lines().count() == 1 && said.contains(file), "{command}: {said}");
        }
    }
    assert!(!scratch.path("ran").exists() && scratch.read("program") == program && scratch.read("notes.c") == NOTES);

    // Nor is one that stands where the last profile would be kept, or that the program itself has made meanwhile.
    let said = scratch.sh("cp notes.c profile.scov.old; ! ./scoville --html page sh -c 'cp notes.c page'");
    assert!(!said.contains("Wrote") && !said.contains("Saved profile.scov"), "{said}");
    assert_eq!([scratch.read("profile.scov.old"), scratch.read("page")], [NOTES, NOTES]);
}

#[test]
fn each_export_replaces_an_earlier_one() {
    let scratch = Scratch::native(User::Ordinary, &["split"]);
    scratch.sh("./scoville bin/split");
    for format in ["html", "flamegraph", "folded", "pprof", "firefox", "speedscope", "trace", "html"] {
        let before = scratch.read("out");
        scratch.sh(&format!("./scoville export --format {format} -o out"));
        assert_ne!(scratch.read("out"), before, "{format}");
    }
    let whole = scratch.read("out");
    let said = scratch.sh("(ulimit -f 1; ! ./scoville export --format html -o out) 2>&1 | cat; ls");
    assert!(said.contains("cannot write out") && !said.contains(".new") && scratch.read("out") == whole, "{said}");
}

#[test]
fn a_full_disk_keeps_the_last_good_profile() {
    let scratch = Scratch::new(users()[0]);
    let script = "mkdir small; mount -t tmpfs -o size=64k none small; ./scoville -o small/p.scov true 2> /dev/null
        cp small/p.scov good
        for _ in 1 2; do cat /dev/zero >> small/fill 2> /dev/null || true; ./scoville -o small/p.scov true || [ $? = 125 ]; done
        cmp good small/p.scov; ls small";
    scratch.write("fill.sh", script);
    let said = scratch.sh("unshare -rm bash -e fill.sh");
    assert!(said.starts_with("fill\np.scov\n") && said.contains("No space left") && !said.contains("Saved"), "{said}");
}

#[test]
fn recordings_at_once_get_a_file_each() {
    let scratch = Scratch::with(&[]);
    // None ends until all have begun.
    let program = "touch began$0; until [ -e began1 -a -e began2 -a -e began3 ]; do sleep 0.01; done; sleep 0.1";
    let said =
        scratch.sh(&format!("for n in 1 2 3; do ./scoville sh -c '{program}' $n 2> table$n & done; wait; cat table?"));
    let saved = said.lines().filter_map(|line| line.strip_prefix("Saved ")?.split(". ").next());
    let files: std::collections::HashSet<_> = saved.collect();
    assert_eq!(files.len(), 3, "{said}");
    for file in files {
        assert!(!scratch.report(&[file]).codes().contains(&"incomplete-profile"));
    }
}

#[test]
fn a_profile_that_the_program_removes_is_made_again_or_reported() {
    let scratch = Scratch::with(&[]);
    let remove = |path| format!("sh -c 'until [ -e {path} ]; do sleep 0.01; done; rm -r {path}'");
    assert!(scratch.sh(&format!("./scoville {}", remove("profile.scov"))).contains("Saved profile.scov"));
    assert!(!scratch.report(&[]).codes().contains(&"incomplete-profile"));
    let said = scratch.sh("mkdir out; ! ./scoville -o out/p.scov sh -c 'sleep 0.1; rm -r out'");
    assert!(!said.contains("Saved") && said.contains("out/p.scov could not be written"), "{said}");
}

#[test]
fn a_dash_is_no_file_name() {
    let scratch = Scratch::with(&[]);
    let said = scratch.sh("! ./scoville -o - touch ran; ./scoville true; ./scoville export --format speedscope -o -");
    assert!(said.starts_with('{') && said.contains("standard output belongs to the program"), "{said}");
    assert!(!scratch.path("-").exists() && !scratch.path("ran").exists());
}

#[test]
fn under_sudo_files_belong_to_the_caller_and_hold_no_kernel_address() {
    let User::Root = users()[0] else { return };
    let scratch = Scratch::native(User::Root, &["syscalls"]);
    let sudo = "SUDO_UID=65534 SUDO_GID=65534 ./scoville";
    scratch.sh(&format!("{sudo} --html page.html bin/syscalls; mkdir roots; {sudo} -o roots/p.scov true"));
    let owners = ["profile.scov", "page.html", "roots/p.scov"].map(|file| scratch.path(file).metadata().unwrap().uid());
    assert_eq!(owners, [65534, 65534, 0]);

    let table = scratch.sh("setpriv --reuid=65534 --regid=65534 --clear-groups ./scoville report --stacks");
    assert!(table.contains("vfs_read"), "{table}");
    let file = std::fs::File::open(scratch.path("profile.scov")).unwrap();
    let mut profile = scoville_profile::read(file, scoville_profile::Detail::Times).unwrap();
    // The program's disassembly has negative constants, which look like kernel addresses.
    for frame in &mut profile.names.frames {
        frame.instruction = None;
    }
    for instruction in profile.names.listings.iter_mut().flat_map(|listing| &mut listing.instructions) {
        instruction.text.clear();
    }
    let profile = format!("{profile:x?}");
    let words = profile.split(|character: char| !character.is_ascii_hexdigit());
    let addresses: Vec<_> = words.filter(|word| word.len() == 16 && word.starts_with("ffff")).collect();
    assert!(addresses.is_empty(), "{addresses:?}");
}
