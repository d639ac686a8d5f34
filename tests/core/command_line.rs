//! The program runs as if scoville were not there, and mistakes get one clear line.

use crate::support::{Report, Scratch, Terminal, User, on_path, text};
use std::os::unix::fs::PermissionsExt;

#[test]
fn arguments_stdin_and_status_belong_to_the_program() {
    let scratch = Scratch::with(&[]);
    scratch.write("file", "2\n10\n1\n");
    assert_eq!(scratch.sh("./scoville sort -r -n file 2> table"), "10\n2\n1\n");
    assert_eq!(scratch.sh("./scoville -n 3 -- sort -n < file 2> table"), "1\n2\n10\n");
    assert_eq!(scratch.sh("./scoville run echo -- --help -l 2> table"), "-- --help -l\n");
    assert_eq!(scratch.scoville(&["sh", "-c", "exit 42"]).output().unwrap().status.code(), Some(42));
}

#[test]
fn the_program_inherits_what_scoville_did() {
    let scratch = Scratch::with(&[]);
    let look = "bash -c 'grep -E \"^Sig(Blk|Ign)\" /proc/self/status; ulimit -Sn; ls /proc/$$/fd; echo $0'";
    let run = |prefix| scratch.sh(&format!("ulimit -Sn 200; trap '' HUP; {prefix} {look} 2> table"));
    assert_eq!(run("./scoville"), run(""));
}

#[test]
fn hotties_spellings_work() {
    let scratch = Scratch::native(User::Ordinary, &["split"]);
    let table = scratch.sh("./scoville --workingDir=bin -r=500 --numLines=1 --frames ./split");
    assert!(table.starts_with(" samples        time   percent"), "{table}");
    assert!(table.contains("hot_three_quarters") && !table.contains("hot_one_quarter"), "{table}");
    let report = scratch.report(&[]);
    let period_ms = report.rows()[0]["time_ms"].as_f64().unwrap() / report.rows()[0]["samples"].as_f64().unwrap();
    assert!((2.01..2.14).contains(&period_ms), "{period_ms}");
}

#[test]
fn a_mistake_gets_one_line_and_touches_nothing() {
    let scratch = Scratch::with(&[]);
    scratch.write("plain", "text");
    scratch.sh("./scoville true; cp profile.scov first");
    let cases: [(&[&str], i32, &str); 17] = [
        (&["reprot"], 127, "begin with `scoville report`"),
        (&["-p", "report", "x"], 127, "begin with `scoville report`"),
        (&["-o", "x", "--html", "./x", "touch", "ran"], 125, "both the profile and the page"),
        (&["-o", "scoville", "touch", "ran"], 125, "it is a program"),
        (&["no-such-program"], 127, "not found on PATH"),
        (&["plain"], 127, "write ./plain"),
        (&["./plain"], 126, "chmod +x"),
        (&["/tmp"], 126, "is a folder"),
        (&["-o", "/proc/x.scov", "touch", "ran"], 125, "cannot write /proc/x.scov"),
        (&["--rat", "5", "touch", "ran"], 125, "--rate"),
        (&["--rate", "0", "touch", "ran"], 125, "--rate"),
        (&["--own", "[", "touch", "ran"], 125, "--own"),
        (&["-w", "nowhere", "touch", "ran"], 125, "nowhere"),
        (&["report", "-l", "-m"], 2, "--mine"),
        (&["report", "plain"], 1, "not a scoville profile"),
        (&["report", "--focus", "nothing"], 1, "no function matches"),
        (&["attach", "4194303"], 1, "no running process"),
    ];
    for (arguments, code, words) in cases {
        let output = scratch.scoville(arguments).output().unwrap();
        let said = text(&output.stderr);
        assert!(
            output.status.code() == Some(code) && said.lines().count() == 1 && said.contains(words),
            "{arguments:?}: {} {said}",
            output.status
        );
    }
    assert_eq!(scratch.sh("cmp first profile.scov; ls"), "first\nplain\nprofile.scov\nscoville\n");
}

#[test]
fn a_profile_is_private_and_keeps_the_one_before() {
    let scratch = Scratch::with(&[]);
    scratch.sh(
        "./scoville true; cp profile.scov first; SECRET=hunter2hunter2 ./scoville true; cmp first profile.scov.old",
    );
    assert_eq!(scratch.path("profile.scov").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!scratch.read("profile.scov").contains("hunter2"));
    scratch
        .sh("SLURM_PROCID=3 ./scoville -o 'run.%r.%h.%p' sh -c 'echo $$ > pid'; test -f run.3.$(uname -n).$(cat pid)");
}

#[test]
fn short_and_sleepy_runs_say_so() {
    let scratch = Scratch::with(&[]);
    let short = scratch.sh("./scoville true");
    assert!(
        (short.contains("too-short") || short.contains("mostly-idle"))
            && !short.contains("inf")
            && !short.contains("NaN"),
        "{short}"
    );
    assert!(scratch.sh("./scoville sleep 0.3").contains("\nwaiting ("));
    assert!(scratch.sh("./scoville report").contains("mostly slept"));
    assert!(scratch.sh("./scoville --measure wait sleep 0.3").contains("[sleep]"));
}

#[test]
fn every_view_and_filter_works_after_the_sources_are_gone() {
    let scratch = Scratch::native(User::Ordinary, &["split"]);
    scratch.sh("./scoville bin/split; rm -r bin split.c burn.h");
    let expected = [
        ("--lines", "split.c:5  hot_three_quarters  BURN_MS(75); /* HOT75 */"),
        ("--mine", "split.c:9  hot_one_quarter"),
        ("--procedures", "split.c:12  main"),
        ("--regions", "split.c:4  hot_three_quarters"),
        ("--addresses", "hot_three_quarters  0x"),
        ("--stacks", "split.c:14  main"),
        ("--modules", "%   split\n"),
        ("--threads", "split  thread "),
    ];
    for (view, words) in expected {
        let table = scratch.sh(&format!("./scoville report {view}"));
        assert!(table.contains(words) && !table.contains('\x1b'), "{table}");
        assert!((scratch.report(&[view]).sum("percent", |_| true) - 100.0).abs() < 0.1, "{view}");
    }
    assert!(scratch.report(&["--addresses"]).rows()[0]["instruction"].as_str().unwrap().contains(' '));
    let time = |arguments: &[&str]| scratch.report(arguments).total("time_ms");
    let all = time(&[]);
    assert!((time(&["--to", "0.3"]) + time(&["--from", "300ms"]) - all).abs() < 0.01 && time(&["--to", "0.3"]) < 310.0);
    assert_eq!(scratch.report(&["--from", "300"]).codes(), ["empty-range"]);
    assert!((210.0..290.0).contains(&time(&["--focus", "hot_one_quarter"])));
    assert_eq!(time(&["--thread", "split", "--process", "split"]), all);
    let doubled = scratch.report(&["profile.scov", "profile.scov"]);
    assert!(
        (doubled.total("time_ms") - 2.0 * all).abs() < 0.01 && doubled.rows().len() == scratch.report(&[]).rows().len()
    );
    assert_eq!(scratch.report(&["--mine", "--own", "burn.h"]).rows()[0]["line"], 5);
}

#[test]
fn the_program_keeps_its_terminal_and_only_a_terminal_gets_colour() {
    let Some(script) = on_path("script") else { return };
    let scratch = Scratch::with(&[]);
    let in_terminal = |setting| {
        scratch.sh(&format!(
            "env -u NO_COLOR TERM=xterm {setting} {} -qec \"./scoville sh -c 'test -t 0 -a -t 1'\" /dev/null",
            script.display()
        ))
    };
    assert!(in_terminal("").contains("\x1b["));
    assert!(!in_terminal("NO_COLOR=1").contains("\x1b["));
}

#[test]
fn the_demo_finds_its_own_lines() {
    let scratch = Scratch::with(&[]);
    let report = Report::parse(&crate::support::output_of(&mut scratch.scoville(&["demo", "--mine", "--json"])).stdout);
    assert!(
        report.sum("percent", |row| row["file"].as_str().is_some_and(|file| file.ends_with("demo_workload.rs"))) > 80.0,
        "{report}"
    );
}

#[test]
fn completions_the_manual_and_the_version_are_there() {
    let scratch = Scratch::with(&[]);
    let complete = "source <(./scoville completions bash); COMP_WORDS=(scoville --proc); COMP_CWORD=1; _scoville scoville --proc scoville";
    assert_eq!(scratch.sh(&format!("{complete}; echo ${{COMPREPLY[@]}}")), "--procedures --processes --process\n");
    let complete = "source <(./scoville completions bash); COMP_WORDS=(scoville sha256s); COMP_CWORD=1";
    assert_eq!(
        scratch.sh(&format!("{complete}; set +e; _scoville_with_programs scoville sha256s scoville; echo $COMPREPLY")),
        "sha256sum\n"
    );
    let page = scratch.sh("./scoville manual");
    assert!(page.contains(".SH SYNOPSIS") && page.contains(".SH EXAMPLES"), "{page}");
    assert!(
        page.contains(".TH scoville 1")
            && page.contains(".SH \"SCOVILLE ATTACH\"")
            && page.contains("sampler")
            && page.contains("\\-\\-format <FORMAT>"),
        "{page}"
    );
    assert_eq!(scratch.sh("./scoville --version"), format!("scoville {}\n", env!("CARGO_PKG_VERSION")));
    assert!(scratch.sh("./scoville --help").contains("Examples:"));
}

#[test]
fn zsh_and_fish_complete_a_program_and_its_files_without_the_word_run() {
    if ["tmux", "zsh", "fish"].iter().any(|tool| on_path(tool).is_none()) {
        return;
    }
    let scratch = Scratch::with(&[]);
    scratch.sh(
        "mkdir functions; ./scoville completions zsh > functions/_scoville; touch script.txt; cp /bin/true program",
    );
    scratch.write(".zshrc", "PS1='ready> '; fpath=($PWD/functions $fpath); autoload compinit; compinit -u -D\n");
    let terminal = Terminal(&scratch);
    terminal.tmux(&["new-session", "-d", "ZDOTDIR=$PWD zsh -d"]);
    terminal.wait_for("ready>");
    for (typed, completed) in [
        ("./pro", "./program"),
        ("sha256s", "sha256sum"),
        ("timel", "timeline"),
        ("--mine cat scr", "--mine cat script.txt"),
        ("report --proced", "report --procedures"),
    ] {
        terminal.tmux(&["send-keys", "C-u", &format!("scoville {typed}"), "Tab"]);
        terminal.wait_for(&format!("ready> scoville {completed}"));
    }
    let in_fish =
        |line: &str| scratch.sh(&format!("fish -N -c './scoville completions fish | source; complete -C \"{line}\"'"));
    assert_eq!(in_fish("scoville completions "), "bash\nelvish\nfish\npowershell\nzsh\n");
    assert_eq!(in_fish("scoville --sampler "), "agent\nauto\nbpf\npause\nperf\n");
    for (typed, offered) in [("cat scr", "script.txt"), ("./pro", "./program"), ("run sha256s", "sha256sum")] {
        assert!(in_fish(&format!("scoville {typed}")).contains(offered), "{typed}");
    }
}
