//! Pausing with ptrace: it is asked for or announced, and it mends what it cuts.

mod support;
use support::{Background, Scratch, each_way, on_path, text, wait_until};

/// It lets any process trace it, whatever Yama says.
const BUSY: &str =
    "import ctypes; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1)); open('ready', 'w')\nwhile True: pass";

#[test]
#[cfg(target_arch = "x86_64")]
fn a_cut_transfer_is_finished() {
    each_way(
        |scratch| scratch.fixture("transfers", ""),
        |way| {
            way.assert_same_with("--sampler pause", "$RUN ./transfers");
            let stacks = way.stacks();
            assert!(stacks.codes().contains(&"traced") && !stacks.codes().contains(&"cut-transfer"), "{stacks}");
        },
    );
}

#[test]
fn the_programs_own_signals_all_arrive() {
    each_way(
        |scratch| scratch.fixture("own_signals", ""),
        |way| assert_eq!(way.assert_same_with("--sampler pause --rate 5000", "$RUN ./own_signals"), "3000 3000 3000\n"),
    );
}

#[test]
fn an_attach_that_must_pause_says_so_first_and_slows_down() {
    let Some(python) = on_path("/usr/bin/python3") else { return };
    each_way(
        |scratch| scratch,
        |way| {
            let _ = std::fs::remove_file(way.scratch.path("ready"));
            let running = Background::start(way.scratch.command(&python).args(["-c", BUSY]));
            wait_until("Python is ready", || way.scratch.path("ready").exists());
            for (option, rate) in [("", 100.0), ("--rate 400", 400.0)] {
                let attach = format!("./deny bpf {} ./scoville attach {} --duration 1", way.before, running.pid());
                let said = way.scratch.sh(&format!("{attach} {option}"));
                assert!(!way.has_perf || said.lines().next().unwrap().contains("BPF would not either, but "), "{said}");
                assert!(said.lines().next().unwrap().contains(&format!("ptrace {rate} times a second")), "{said}");
                let lines = way.scratch.report(&["--from", "0.4"]);
                let found = 1000.0 * lines.total("samples") / lines.total("time_ms");
                assert!((0.5 * rate..1.2 * rate).contains(&found) && lines.percent_at("<string>", 2) > 80.0, "{lines}");
                lines.finding("traced");
            }
        },
    );
}

#[test]
fn an_attach_that_can_record_nothing_fails() {
    let scratch = Scratch::with(&[]).fixture("deny", "");
    let running = Background::start(scratch.command("sleep").arg("60"));
    let output = scratch.command("./deny").args(["both", "./scoville", "attach", &running.pid()]).output().unwrap();
    let said = text(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains("PERFMON") && said.contains("SYS_PTRACE"), "{said}");
    assert!(!scratch.path("profile.scov").exists());
}
