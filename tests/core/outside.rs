//! Script frames that are read from outside: nothing is stopped, and no stack is one that the program never had.

use crate::support::*;

const PYTHON: &str = "/usr/bin/python3";

/// Attaches for this long as a user who has no BPF, and checks that the program was never stopped or traced.
pub fn attach(way: &Way, program: &mut std::process::Command, seconds: f64) -> Report {
    let _ = std::fs::remove_file(way.scratch.path("ready"));
    let running = Background::start(program);
    wait_until("the program is ready", || way.scratch.path("ready").exists());
    let stops = || way.scratch.sh(&format!("grep ^voluntary /proc/{}/status", running.pid()));
    let major_faults = || way.scratch.sh(&format!("cut -d ' ' -f 12 /proc/{}/stat", running.pid()));
    let (faults_before, before) = (major_faults(), stops());
    way.scratch.sh(&format!(
        "./deny bpf ./deny ptrace {} ./scoville attach {} --duration {seconds}",
        way.before,
        running.pid()
    ));
    // Where the machine has evicted some of its pages, a program blocks by itself.
    let (after, faults) = (stops(), major_faults());
    assert!(after == before || faults != faults_before, "{before} became {after}");
    way.stacks()
}

/// Each pair is a caller, and a function that only the other caller calls.
#[track_caller]
pub fn assert_never(stacks: &Report, pairs: &[[&str; 2]]) {
    for row in stacks.rows() {
        let names = Report::functions(row);
        let has = |part: &str| names.iter().any(|name| name.rsplit('#').next().unwrap().starts_with(part));
        assert!(!pairs.iter().any(|pair| pair.iter().all(|part| has(part))), "{names:?}");
    }
}

#[test]
fn callers_that_alternate_quickly_never_get_each_others_callees() {
    let Some(_) = on_path(PYTHON) else { return };
    let check = |way: &Way| {
        let stacks = attach(way, way.scratch.command(PYTHON).args(["alternate.py", "600"]), 2.0);
        assert_never(
            &stacks,
            &[["left", "only_right"], ["right", "only_left"], ["left", "adler32"], ["right", "crc32"]],
        );
        let under = |path: &[&str]| stacks.sum("percent", |row| Report::passes(row, path));
        // A call of a microsecond has its own frame, and one of milliseconds its native frames too.
        assert!(under(&["<module>", "quickly"]) + under(&["<module>", "slowly"]) > 85.0, "{stacks}");
        assert!(under(&["quickly", "left", "only_left"]) > under(&["quickly", "right", "only_right"]), "{stacks}");
        assert!(under(&["quickly", "right", "only_right"]) > 0.5, "{stacks}");
        let is_in_zlib = |row: &serde_json::Value| row["module"].as_str().is_some_and(|name| name.starts_with("libz"));
        let joined = stacks.sum("percent", |row| is_in_zlib(row) && Report::passes(row, &["slowly", "shared"]));
        assert!(if way.has_perf { joined > 0.6 * under(&["slowly"]) } else { joined == 0.0 }, "{joined} in {stacks}");
        let modules = way.scratch.report(&["--modules"]);
        assert!(modules.rows().iter().all(|row| row["file"].is_null()), "{modules}");
        assert!(way.has_perf || modules.percent_in("[no native frames]") > 85.0, "{modules}");
        assert!(stacks.codes().contains(&"native-frames-missing") && !stacks.codes().contains(&"traced"), "{stacks}");
    };
    each_way(|scratch| scratch.copy(&["fixtures/outside"]), check);
}

#[test]
fn an_interpreter_that_cannot_have_the_agent_has_its_lines() {
    let Some((config, _)) = on_path("/usr/bin/python3-config").zip(on_path("bwrap")) else { return };
    let prepare = |scratch: Scratch| {
        let scratch = scratch.copy(&["fixtures/outside"]);
        scratch.write(
            "main.c",
            "int Py_BytesMain(int, char **); int main(int n, char **w) { return Py_BytesMain(n, w); }",
        );
        let library = format!("$({} --configdir)/libpython3.*[0-9].a", config.display());
        scratch.sh(&format!("gcc -static main.c {library} -lm -lz -lexpat -o static 2>/dev/null"));
        scratch
    };
    let loader =
        if cfg!(target_arch = "aarch64") { "/lib/ld-linux-aarch64.so.1" } else { "/lib64/ld-linux-x86-64.so.2" };
    each_way(prepare, |way| {
        let mut programs = vec![
            "env PYTHONHOME=/usr ./static".to_owned(),
            format!("{loader} --inhibit-cache {PYTHON}"),
            format!("bwrap --dev-bind / / --unshare-user --unshare-pid --proc /proc {PYTHON}"),
        ];
        if way.scratch.user == User::Root {
            programs[0] = format!("setpriv --reuid=65534 {PYTHON}");
        }
        for program in programs {
            undisturbed(|| {
                way.record(&format!("{program} split.py 8"));
                let stacks = way.stacks();
                let total_ms = stacks.total("time_ms");
                let [heavy, light] = ["HOT75", "HOT25"].map(|mark| {
                    stacks.percent_through("split.py", way.scratch.marked_line("split.py", mark)) * total_ms / 100.0
                });
                assert!((700.0..850.0).contains(&(heavy + light)), "{program}: {stacks}");
                assert_near(100.0 * heavy / (heavy + light), 75.0, &stacks);
            });
        }
    });
}

#[test]
fn a_program_that_is_started_through_scovilles_own_loader_has_the_agent() {
    let scratch = Scratch::native(User::Ordinary, &["split"]).fixture("deny", "");
    in_turn(false, || _ = scratch.sh("./deny perf ./scoville $(ldd bin/split | grep -o '/.*ld-linux[^ ]*') bin/split"));
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.percent_under(&["main"]) > 85.0 && !stacks.codes().contains(&"agent-unavailable"), "{stacks}");
}

#[test]
fn an_attach_that_only_a_pause_could_serve_fails_and_names_it() {
    let scratch = Scratch::with(&[]).fixture("deny", "");
    let running = Background::start(scratch.command("sleep").arg("60"));
    for (denied, remedy) in [("perf", "can change"), ("both", "SYS_PTRACE")] {
        let output = scratch.command("./deny").args([denied, "./scoville", "attach", &running.pid()]).output().unwrap();
        let said = text(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{said}");
        assert!(["PERFMON", "--sampler pause", remedy].iter().all(|part| said.contains(part)), "{said}");
        assert!(!scratch.path("profile.scov").exists());
    }
}

#[test]
fn a_dump_stops_no_running_thread() {
    let Some(_) = on_path(PYTHON) else { return };
    let check = |way: &Way| {
        let _ = std::fs::remove_file(way.scratch.path("ready"));
        let running = Background::start(way.scratch.command(PYTHON).args(["alternate.py", "600"]));
        wait_until("the program is ready", || way.scratch.path("ready").exists());
        let said = way.scratch.sh(&format!("./deny ptrace {} ./scoville dump {}", way.before, running.pid()));
        assert!(said.contains("alternate.py:") && !said.contains("ptrace-denied"), "{said}");
    };
    each_way(|scratch| scratch.copy(&["fixtures/outside"]), check);
}

#[test]
fn threads_and_children_that_are_too_short_to_read_are_in_the_total() {
    let Some(python) = on_path(PYTHON) else { return };
    let scratch = Scratch::with(&[]).fixture("deny", "");
    let script = "import os, threading, time\nopen('ready', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)\n\
        def work():\n  end = time.thread_time() + 0.002\n  while time.thread_time() < end: pass\n\
        for _ in range(150):\n  thread = threading.Thread(target=work); thread.start(); thread.join()\n  \
        if os.fork() == 0: work(); os._exit(0)\n  os.wait()\n\
        time.sleep(0.5)\nopen('used', 'w').write(str(sum(os.times()[:4])))";
    scratch.write("brief.py", script);
    let program = Background::start(scratch.command(python).arg("brief.py"));
    wait_until("the program is ready", || scratch.path("ready").exists());
    let attach = format!("./deny perf ./scoville attach {}", program.pid());
    scratch.sh(&format!("{attach} & until [ -e profile.scov ]; do sleep 0.01; done; sleep 0.2; touch go; wait $!"));
    let (report, used_ms) = (scratch.report(&[]), 1000.0 * scratch.read("used").parse::<f64>().unwrap());
    assert!((used_ms - 100.0..used_ms + 50.0).contains(&report.total("time_ms")), "{used_ms} ms in {report}");
}
