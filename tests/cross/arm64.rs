//! Recordings on an emulated arm64 machine, read on this one. `scripts/cross arm64` builds for it and runs these.

use crate::support::*;
use std::path::Path;
use std::sync::LazyLock;

const SAMPLERS: [&str; 3] = ["perf", "agent", "pause"];
const BUILD: &str = r#"
    mkdir -p root/lib root/dev
    flags="-O2 -g -fno-optimize-sibling-calls -pthread -I."
    for name in split heap spans vdso deny tight_stacks; do aarch64-linux-gnu-gcc $flags -fomit-frame-pointer $name.c -o root/$name; done
    aarch64-linux-gnu-gcc $flags -mbranch-protection=standard signal.c -o root/signal
    aarch64-linux-gnu-g++ $flags -mbranch-protection=standard -Wl,--as-needed inline.cpp -o root/inline
    aarch64-linux-gnu-gcc $flags guest_init.c -o root/init
    cp /usr/aarch64-linux-gnu/lib/{ld-linux-aarch64.so.1,libc.so.6,libm.so.6,libgcc_s.so.1} root/lib
    cp /usr/aarch64-linux-gnu/lib/{libpthread.so.0,libdl.so.2,libutil.so.1,librt.so.1} root/lib
    mkdir -p root/usr/bin root/usr/lib/python3.12
    cp $python/bin/python3.12 root/usr/bin
    cp -r $python/lib/python3.12/{os.py,encodings} root/usr/lib/python3.12
    (cd root && find . | cpio --quiet -o -H newc -R 0:0) >initramfs"#;

const SCRIPT: &str = "import time
def key(_):
    while time.thread_time() < 5: sum(range(1000))
def outer(): sorted([0], key=key)
outer()";

/// Only one is recorded by root, since reading the kernel's symbols is slow under emulation.
fn jobs() -> String {
    let job =
        |name: &str, user: &str, arguments: &str| format!("{name} {user} /scoville --rate 300 -o {name} {arguments}\n");
    let mut jobs = job("split-root", "0", "/split") + &job("split-denied", "1000 /deny perf", "/split");
    for sampler in SAMPLERS {
        for (name, mode) in [("split", ""), ("inline", ""), ("signal", ""), ("signal", "altstack")] {
            jobs += &job(&format!("{name}{mode}-{sampler}"), "1000", &format!("--sampler {sampler} /{name} {mode}"));
        }
    }
    jobs += &job("coroutine", "1000 /deny perf", "/tight_stacks coroutine");
    jobs += &job("python", "1000", "/usr/bin/python3.12 -I -S /script.py");
    jobs + &job("heap", "1000", "--heap /heap") + &job("spans", "1000", "/spans") + &job("vdso", "1000", "/vdso")
}

/// Boots once, and returns what the machine printed.
fn boot() -> Option<String> {
    let (qemu, python) = installed("qemu").zip(installed("python-arm64"))?;
    on_path("aarch64-linux-gnu-g++")?;
    let fixtures = ["fixtures/spans.c", "fixtures/deny.c", "fixtures/guest_init.c", "fixtures/tight_stacks.c"];
    let scratch = Scratch::new(users()[0]).copy(&["workloads/native", "../include"]).copy(&fixtures);
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../aarch64-unknown-linux-gnu/cross/scoville");
    std::fs::create_dir(scratch.path("root")).unwrap();
    std::fs::copy(built, scratch.path("root/scoville")).expect("run this through scripts/cross");
    scratch.write("root/jobs", jobs());
    scratch.write("root/script.py", SCRIPT);
    scratch.sh(&format!("python={}{BUILD}", python.display()));

    let mut machine = scratch.command("timeout");
    machine.arg("600").arg(qemu.join("usr/bin/qemu-system-aarch64")).arg("-kernel").arg(qemu.join("kernel"));
    machine.args("-M virt -cpu max,pauth-impdef=on,sve=off -m 1024 -nic none -nographic -no-reboot".split(' '));
    // The guest's clock counts its instructions, so the load on this machine changes no share.
    machine.args(["-icount", "shift=3,sleep=off", "-initrd", "initramfs"]);
    machine.args(["-append", "console=ttyAMA0 loglevel=1 panic=-1 sysctl.kernel.perf_event_paranoid=2"]);
    let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|dir| qemu.join(dir));
    Some(text(&output_of(machine.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap())).stdout))
}

/// A folder with the workloads' sources, and the named recording as its profile.
#[track_caller]
fn recorded(name: &str) -> Option<Scratch> {
    static CONSOLE: LazyLock<Option<String>> = LazyLock::new(boot);
    let console = CONSOLE.as_ref()?;
    let hex = console.lines().find_map(|line| line.strip_prefix(&format!("RESULT {name} 0 ")));
    let shown = || {
        console.lines().filter(|line| !line.contains("ms ")).map(|line| format!("{line:.200}\n")).collect::<String>()
    };
    let hex = hex.unwrap_or_else(|| panic!("{name} failed:\n{}", shown())).trim();
    let byte = |at: usize| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    let scratch = Scratch::with(&["workloads/native"]);
    scratch.write("profile.scov", (0..hex.len()).step_by(2).map(byte).collect::<Vec<_>>());
    Some(scratch)
}

/// The percentage of the time whose samples were not lost. An unoptimised scoville on one emulated core can fall behind.
#[track_caller]
fn kept(report: &Report) -> f64 {
    assert!(report.total("samples") > 50.0, "{report}");
    100.0 - if report.total("lost") > 0.0 { report.percent_in("[unsampled]") } else { 0.0 }
}

#[test]
#[ignore = "scripts/cross runs it"]
fn split_is_three_to_one_under_main() {
    for sampler in ["perf", "agent", "pause", "root", "denied"] {
        let Some(scratch) = recorded(&format!("split-{sampler}")) else { return };
        let (lines, stacks) = (scratch.report(&[]), scratch.report(&["--stacks"]));
        assert_eq!(lines.0["sampler"], sampler.replace("root", "perf").replace("denied", "agent"));
        let [hot, cool] =
            ["HOT75", "HOT25"].map(|mark| lines.percent_at("split.c", scratch.marked_line("split.c", mark)));
        assert!(hot + cool > 0.7 * kept(&lines) && (hot / (hot + cool) - 0.75).abs() < 0.06, "{sampler}: {lines}");
        let whole = stacks.percent_under(&["main", "hot_three_quarters"]);
        assert!(whole >= hot - 1.0, "{sampler}: {stacks}");
    }
}

#[test]
#[ignore = "scripts/cross runs it"]
fn inlined_calls_and_signal_frames_unwind_through_signed_return_addresses() {
    let inlined = ["main", "shop::run", "shop::outer<3>", "shop::middle<3>", "shop::inner<3>"];
    let handled = ["main", "interrupted_spin", "[signal frame]", "on_alarm", "hot_in_handler"];
    for (name, path) in [("inline", inlined), ("signal", handled), ("signalaltstack", handled)] {
        for sampler in SAMPLERS {
            let Some(scratch) = recorded(&format!("{name}-{sampler}")) else { return };
            let stacks = scratch.report(&["--stacks", "--raw"]);
            // A perf sample copies only the alternate stack, and must not claim more.
            let is_cut = (name, sampler) == ("signalaltstack", "perf");
            let path = if is_cut { &path[2..] } else { &path };
            let found = stacks.sum("percent", |row| row["complete"] != is_cut && Report::passes(row, path));
            let innermost = stacks.sum("percent", |row| Report::passes(row, &path[path.len() - 1..]));
            assert!(found > 0.7 * kept(&stacks) && found > innermost - 2.0, "{name} {sampler}: {stacks}");
        }
    }
}

#[test]
#[ignore = "scripts/cross runs it"]
fn stacks_pass_through_the_vdso_and_linkage_stubs() {
    let Some(scratch) = recorded("vdso") else { return };
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.percent_under(&["main", "__kernel_clock_gettime"]) > 30.0, "{stacks}");
    assert!(stacks.total("truncated") <= 1.0, "{stacks}");
}

#[test]
#[ignore = "scripts/cross runs it"]
fn python_frames_are_read_and_merged() {
    let Some(scratch) = recorded("python") else { return };
    let stacks = scratch.report(&["--stacks"]);
    // An unoptimised scoville takes a second of the guest's time to find the interpreter.
    assert!(stacks.percent_under(&["<module>", "outer", "sorted", "key"]) > 40.0, "{stacks}");
}

#[test]
#[ignore = "scripts/cross runs it"]
fn the_agent_keeps_off_a_small_stack() {
    let Some(scratch) = recorded("coroutine") else { return };
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.sum("percent", |row| Report::passes(row, &["work"])) > 60.0, "{stacks}");
}

#[test]
#[ignore = "scripts/cross runs it"]
fn hot_instructions_are_disassembled() {
    let Some(scratch) = recorded("split-perf") else { return };
    let table = scratch.sh("./scoville report --addresses");
    assert!(table.contains("madd x") || table.contains("b.ne 0x"), "{table}");
}

#[test]
#[ignore = "scripts/cross runs it"]
fn the_heap_and_spans_are_recorded() {
    let Some((heap, spans)) = recorded("heap").zip(recorded("spans")) else { return };
    for (measure, mark, mib) in [("peak", "PEAK64", 64), ("leak", "LEAK3", 3)] {
        let (report, line) = (heap.report(&["--measure", measure]), heap.marked_line("heap.c", mark));
        assert_eq!(report.sum("bytes", |row| Report::is_at(row, "heap.c", line)), f64::from(mib << 20), "{report}");
    }
    let file = std::fs::File::open(spans.path("profile.scov")).unwrap();
    assert_eq!(scoville_profile::read(file, scoville_profile::Detail::Times).unwrap().spans.len(), 10_005);
}
