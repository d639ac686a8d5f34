//! Debug info wherever it lives, and the binary that is really mapped.

use crate::support::{Background, Report, Scratch, User, assert_near, on_path, text, undisturbed, users, wait_until};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;

const CC: &str = "gcc -O2 -g -fno-optimize-sibling-calls";
const SPLIT_OFF: &str = "objcopy --only-keep-debug split kept && strip split";

/// A quicker `split`, built by a script that has the compiler in `$CC`.
fn built(script: &str) -> Scratch {
    let scratch = Scratch::with(&["workloads/native"]);
    scratch.sh(&format!("sed -i 's/round < 10/round < 4/' split.c; CC='{CC}'; {script}"));
    scratch
}

#[track_caller]
fn assert_lines(scratch: &Scratch, command: &str) {
    undisturbed(|| {
        scratch.sh(command);
        assert_split(&scratch.report(&["--stacks"]), command.ends_with("-O0"), command);
    });
}

#[track_caller]
fn assert_split(stacks: &Report, is_unoptimized: bool, command: &str) {
    assert_near(stacks.percent_through("split.c", 5), 75.0, stacks);
    assert_near(stacks.percent_under(&["main", "hot_one_quarter"]), 25.0, stacks);
    assert_eq!(
        (&stacks.rows()[0]["source"], stacks.codes()),
        (&"BURN_MS(75); /* HOT75 */".into(), Vec::from_iter(is_unoptimized.then_some("unoptimized"))),
        "{command}"
    );
}

#[test]
fn every_split_build_gives_its_answer() {
    if ["clang", "ld.lld"].iter().any(|tool| on_path(tool).is_none()) {
        return;
    }
    for variant in ["nopie", "static", "lld", "dwarf4", "dwarf5", "dwo", "gz", "debuglink", "O0", "clang"] {
        assert_lines(&built(&format!("make -s split-{variant}")), &format!("./scoville build/split-{variant}"));
    }
}

#[test]
fn other_linkers_and_forms_of_debug_info_give_the_same() {
    let forms = [
        ("ld.gold", "$CC -fuse-ld=gold split.c -o split"),
        ("mold", "$CC -fuse-ld=mold split.c -o split"),
        ("gcc", "$CC -flto split.c -o split"),
        ("gcc", "$CC -fno-asynchronous-unwind-tables split.c -o split"),
        ("gcc", "$CC -gz=zlib-gnu split.c -o split"),
        ("objcopy", "$CC split.c -o split; objcopy --compress-debug-sections=zstd split"),
        (
            "llvm-dwp",
            "$CC -gdwarf-4 -gsplit-dwarf -c split.c; $CC split.o -o split; llvm-dwp split.dwo -o split.dwp; rm split.dwo",
        ),
        (
            "llvm-dwp",
            "clang -O2 -g -gsplit-dwarf -c split.c; $CC split.o -o split; llvm-dwp split.dwo -o split.dwp; rm split.dwo",
        ),
        (
            "dwp",
            "$CC -gdwarf-4 -gsplit-dwarf -c split.c; $CC split.o -o split; dwp split.dwo -o split.dwp; rm split.dwo",
        ),
        ("dwz", "$CC split.c -o split; cp split twin; dwz -m shared.debug -M shared.debug split twin"),
        (
            "objcopy",
            &format!(
                "$CC -Wl,--build-id=none split.c -o split; {SPLIT_OFF}; mkdir .debug; objcopy --add-gnu-debuglink=kept split; mv kept .debug"
            ),
        ),
    ];
    for (_, script) in forms.iter().filter(|(tool, _)| on_path(tool).is_some()) {
        println!("{script}");
        assert_lines(&built(script), "./scoville ./split");
    }
}

#[test]
fn debug_files_and_sources_are_found_where_the_user_says() {
    let scratch = built(&format!(
        "$CC -Wl,--build-id=0xab01 split.c -o split; {SPLIT_OFF}; mkdir -p d/.build-id/ab moved; mv kept d/.build-id/ab/01.debug; mv split.c moved"
    ));
    assert_lines(&scratch, "./scoville --debug-dir d --source-map $PWD=moved ./split");
}

#[test]
fn a_stripped_function_is_its_start_address_and_another_builds_debug_file_is_refused() {
    undisturbed(|| {
        let scratch = built(&format!(
            "$CC -O1 split.c -o other; $CC split.c -o split; {SPLIT_OFF}; objcopy --add-gnu-debuglink=kept split; nm kept > symbols; mv other kept"
        ));
        scratch.sh("./scoville ./split");
        let symbols = scratch.read("symbols");
        let start =
            symbols.lines().find(|line| line.ends_with(" hot_three_quarters")).unwrap()[..16].trim_start_matches('0');
        let report = scratch.report(&["--procedures"]);
        assert_near(report.total_in(&format!("split+0x{start}")), 75.0, &report);
        assert_eq!(report.codes(), ["debug-file-mismatch", "no-debug-info", "no-symbols"]);
        assert!(report.finding("no-debug-info")["fix"].as_str().unwrap().contains("`-g`"));
        assert!(scratch.sh("./scoville doctor --json split").contains("debug-file-mismatch"));
    });
}

#[test]
fn a_dwz_file_is_found_in_an_unpacked_package_and_missed_when_it_is_another_builds() {
    if on_path("dwz").is_none() {
        return;
    }
    for form in ["", "--dwarf-5"] {
        let scratch = Scratch::with(&["fixtures/inlined.c"]);
        scratch.sh(&format!(
            "mkdir -p package/.dwz/arch other
            share() {{ {CC} $1 inlined.c -o $2; cp $2 twin; dwz {form} -m $3 -M /usr/lib/debug/.dwz/arch/it.debug $2 twin; }}
            share -Dscramble=renamed old other/it.debug; share -w inlined package/.dwz/arch/it.debug"
        ));
        scratch.sh("./scoville --debug-dir package ./inlined");
        let report = scratch.report(&[]);
        assert!(report.percent_in("scramble") > 90.0 && report.codes().is_empty(), "{report}");

        scratch.sh("./scoville --debug-dir other ./inlined");
        let report = scratch.report(&[]);
        assert!(report.percent_in("main") > 90.0, "{report}");
        assert!(report.finding("debug-file-missing")["message"].as_str().unwrap().contains("it.debug"));
        assert!(scratch.sh("./scoville doctor --json inlined").contains("debug-file-missing"));
    }
}

#[test]
fn mini_debug_info_names_functions() {
    undisturbed(|| {
        let scratch = built(&format!(
            "$CC split.c -o split; {SPLIT_OFF}; strip -g kept; xz kept; objcopy --add-section .gnu_debugdata=kept.xz split"
        ));
        scratch.sh("./scoville ./split");
        let report = scratch.report(&["--procedures"]);
        assert_near(report.total_in("hot_three_quarters"), 75.0, &report);
    });
}

#[test]
fn debuginfod_is_asked_once_and_not_waited_for() {
    let scratch = built(&format!("$CC -Wl,--build-id=0xab02 split.c -o split; {SPLIT_OFF}"));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let record = format!(
        "NO_PROXY=127.0.0.1 DEBUGINFOD_URLS=http://{} DEBUGINFOD_TIMEOUT=1 ./scoville ./split",
        listener.local_addr().unwrap()
    );
    // Nobody answers yet.
    assert!(
        scratch.sh(&record).contains("debuginfod-failed") || scratch.report(&[]).codes().contains(&"no-debug-info")
    );

    let debug_file = std::fs::read(scratch.path("kept")).unwrap();
    let server = std::thread::spawn(move || {
        // The first three connections are the tries that timed out.
        for mut stream in listener.incoming().skip(3).take(8).flatten() {
            let request: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            if request.first().is_some_and(|line| line.starts_with("GET /buildid/ab02/debuginfo ")) {
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", debug_file.len()).unwrap();
                return stream.write_all(&debug_file).unwrap();
            }
            let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
        }
    });
    assert_lines(&scratch, &record.replace("TIMEOUT=1", "TIMEOUT=30"));
    server.join().unwrap();
    assert_lines(&scratch, &record);
}

#[test]
fn a_binary_that_is_replaced_while_it_runs_keeps_its_names() {
    undisturbed(|| {
        let scratch = built("$CC split.c -o split; $CC -O0 crash.c -o other");
        let record =
            "./scoville bash -c './split & until [ /proc/$!/exe -ef split ]; do :; done; mv other split; wait'";
        scratch.sh(record);
        // The shell spins for as long as the machine makes it wait.
        assert_split(&scratch.report(&["--stacks", "--process", "split"]), false, record);
    });
}

#[test]
fn a_library_that_was_deleted_before_attaching_is_still_unwound() {
    let scratch = Scratch::with(&[]).fixture("plugins", "");
    scratch.sh(&format!("{CC} -shared -fPIC -DNAME=first plugins.c -o first.so"));
    let printed = std::fs::File::create(scratch.path("printed")).unwrap();
    let running = Background::start(
        scratch.command("./plugins").env("LD_PRELOAD", "./first.so").args(["./first.so"; 200]).stdout(printed),
    );
    wait_until("it is loaded", || !scratch.read("printed").is_empty());
    scratch.sh(&format!("rm first.so; ./scoville attach {} --duration 0.5", running.pid()));
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.percent_under(&["main"]) > 85.0 && stacks.rows()[0]["module"] == "first.so", "{stacks}");
    assert_eq!(stacks.codes(), ["unreadable-module"]);
}

#[test]
fn two_libraries_at_one_address_keep_their_own_names() {
    undisturbed(|| {
        let scratch = Scratch::with(&[]).fixture("plugins", "").fixture("deny", "");
        scratch.sh(&format!("for name in first other; do {CC} -shared -fPIC -DNAME=$name plugins.c -o $name.so; done"));
        for way in ["", "./deny perf"] {
            let addresses = scratch
                .sh(&format!("{way} ./scoville ./plugins ./{{first,other,first,other,first,other}}.so 2> table"));
            assert_eq!(addresses.lines().next(), addresses.lines().last());
            let stacks = scratch.report(&["--stacks"]);
            ["first", "other"]
                .iter()
                .for_each(|name| assert_near(stacks.percent_under(&["main", "work", name]), 50.0, &stacks));
        }
    });
}

#[test]
fn a_process_in_other_namespaces_is_named_from_its_own_files() {
    let scratch = Scratch::new(users()[0]).fixture("signals", "");
    let unshare = format!(
        "unshare {} --mount --pid --fork --kill-child",
        if scratch.user == User::Root { "" } else { "--map-root-user" }
    );
    if !scratch.command("/bin/bash").args(["-c", &format!("{unshare} true")]).output().unwrap().status.success() {
        return crate::support::skip("namespaces are not allowed here");
    }
    scratch.sh("mkdir box; cp /bin/true box/program");
    let inside = "mount -t tmpfs none box && cp signals box/program && exec box/program";
    let container =
        Background::start(scratch.command("/bin/bash").args(["-c", &format!("exec {unshare} sh -c '{inside}'")]));
    wait_until("the program is ready", || scratch.path("ready").exists());
    for sampler in ["perf", "pause"] {
        scratch.sh(&format!("./scoville attach {} --duration 0.5 --sampler {sampler}", container.pid()));
        let stacks = scratch.report(&["--stacks"]);
        assert!(stacks.percent_under(&["main"]) > 85.0 && stacks.rows()[0]["module"] == "program", "{stacks}");
    }
}

#[test]
fn odd_stacks_are_right_or_marked() {
    undisturbed(|| {
        let scratch = Scratch::with(&[]).fixture("odd_stacks", "-falign-functions=1");
        for sampler in ["perf", "pause"] {
            scratch.sh(&format!("./scoville --sampler {sampler} ./odd_stacks"));
            let stacks = scratch.report(&["--stacks"]);
            assert_near(stacks.percent_under(&["in_coroutine"]), 33.0, &stacks);
            assert_eq!(
                stacks.percent_under(&["main", "in_coroutine"]) + stacks.percent_under(&["under_assembly"]),
                0.0
            );
            assert_near(
                stacks.sum("percent", |row| Report::passes(row, &["without_tables", "under_assembly"])),
                33.0,
                &stacks,
            );
            assert_near(
                stacks.percent_through("odd_stacks.c", scratch.marked_line("odd_stacks.c", "NORETURN")),
                33.0,
                &stacks,
            );
            stacks.finding("truncated-stacks");
        }
    });
}

#[test]
fn stacks_stay_whole_while_a_huge_frame_comes_and_goes() {
    let scratch = Scratch::with(&[]).fixture("huge_frame", "");
    scratch.sh("./scoville --sampler pause ./huge_frame");
    let stacks = scratch.report(&["--stacks"]);
    for leaf in ["under_huge", "under_small"] {
        assert!(stacks.percent_under(&["main", leaf]) > 35.0, "{stacks}");
    }
}

#[test]
fn moved_sources_are_mentioned_and_so_is_a_map_that_comes_too_late() {
    let scratch = Scratch::native(User::Ordinary, &["split"]);
    scratch.sh("mkdir moved; mv split.c burn.h moved; ./scoville bin/split");
    assert_eq!(scratch.report(&[]).codes(), ["source-missing"]);
    assert!(scratch.sh("./scoville report --source-map $PWD=moved").contains("when recording"));
}

#[test]
fn hostile_names_are_kept_and_cannot_drive_the_terminal() {
    let scratch = Scratch::with(&["workloads/native/burn.h"]);
    let source = b"#include \"burn.h\"\r\n#include <sys/prctl.h>\r\nint main(void) {\r\n  prctl(PR_SET_NAME, \"a) \\033[2J\\n\\xff\");\r\n  BURN_MS(200); /* caf\xe9 \x1b[31m */\r\n}\r\n";
    scratch.write(std::ffi::OsStr::from_bytes(b"my \xff\x1b[1m.c"), source);
    scratch.sh(&format!("{CC} my*.c -o program; ./scoville ./program"));
    let shown = |view| {
        text(
            &crate::support::output_of(
                scratch.scoville(&["report", view]).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"),
            )
            .stdout,
        )
    };
    assert!(
        shown("--lines").contains("my \\xff\\x1b[1m.c:5") && shown("--lines").contains("/* café \\x1b[31m */"),
        "{}",
        shown("--lines")
    );
    assert!(shown("--threads").contains("a) \\x1b[2J\\n\\xff"), "{}", shown("--threads"));
}

#[test]
fn damaged_debug_info_gives_a_finding_and_keeps_the_functions() {
    undisturbed(|| {
        let scratch =
            built("$CC split.c -o split; yes | head -c 900 > junk; objcopy --update-section .debug_info=junk split");
        scratch.sh("./scoville ./split");
        let report = scratch.report(&["--procedures"]);
        assert_near(report.total_in("hot_three_quarters"), 75.0, &report);
        report.finding("damaged-debug-info");
    });
}
