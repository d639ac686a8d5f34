//! Recordings under Wine, read on this machine. `scripts/cross windows` builds for it and runs these.

use crate::support::*;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Wine shows this machine's files as the drive Z.
const FLAGS: &str = "-O2 -g -fno-optimize-sibling-calls -fdebug-prefix-map=$PWD=Z:$PWD";
const GCC: &str = "x86_64-w64-mingw32-gcc";

struct Wine {
    scratch: Scratch,
    prefix: PathBuf,
}

impl Wine {
    fn built_by(script: &str) -> Option<Self> {
        let prefix = on_path("wine").and(on_path(GCC)).and(installed("wine"))?;
        let scratch = Scratch::new(users()[0]).copy(&["fixtures/windows"]);
        let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../x86_64-pc-windows-gnu/cross/scoville.exe");
        std::fs::copy(built, scratch.path("scoville.exe")).expect("run this through scripts/cross");
        scratch.sh(script);
        Some(Self { scratch, prefix })
    }

    fn with_family() -> Option<Self> {
        Self::built_by(&format!("{GCC} {FLAGS} -municode family.c -o family.exe"))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.scratch.command("wine");
        command.env("WINEPREFIX", &self.prefix).env("WINEDEBUG", "-all").env("LC_ALL", "C.UTF-8").args(arguments);
        // Wine's services would hold a pipe open for some seconds after the program.
        command.stdout(Stdio::null()).stderr(std::fs::File::create(self.scratch.path("stderr")).unwrap());
        command
    }

    /// Runs scoville.exe, and returns what it printed on stderr.
    #[track_caller]
    fn scoville(&self, arguments: &[&str], code: i32) -> String {
        let found = Background::start(self.command(&["scoville.exe"]).args(arguments)).exit_code();
        let printed = self.scratch.read("stderr");
        assert_eq!(found, Some(code), "{printed}");
        printed
    }

    #[track_caller]
    fn assert_three_to_one(&self, program: &str, source: &str, path: &[&str]) {
        let table = self.scoville(&["--lines", program], 0);
        assert!(table.contains("HOT75"), "no source text in {table}");
        let (lines, stacks) = (self.scratch.report(&[]), self.scratch.report(&["--stacks", "--raw"]));
        let [hot, cool] =
            ["HOT75", "HOT25"].map(|mark| lines.percent_at(source, self.scratch.marked_line(source, mark)));
        assert!(hot + cool > 60.0 && (hot / (hot + cool) - 0.75).abs() < 0.1, "{lines}");
        assert!(stacks.percent_under(path) >= hot - 3.0, "{stacks}");
    }

    /// Starts something that runs `family linger`, and returns it with that program's id.
    fn lingering(&self, arguments: &[&str]) -> (Background, String) {
        let process = Background::start(&mut self.command(arguments));
        let pid = || std::fs::read(self.scratch.path("pid")).ok()?.try_into().ok().map(u32::from_le_bytes);
        wait_until("the program runs", || pid().is_some());
        (process, pid().unwrap().to_string())
    }
}

const SPLIT_PATH: [&str; 4] = ["main", "with_buffer", "hot_three_quarters", "inlined"];

#[test]
#[ignore = "scripts/cross runs it"]
fn mingw_lines_come_from_dwarf() {
    let Some(wine) = Wine::built_by(&format!("{GCC} {FLAGS} split.c -o split.exe")) else { return };
    wine.assert_three_to_one("split", "split.c", &SPLIT_PATH);
    let table = wine.scratch.sh("./scoville report --addresses");
    assert!(
        ["imul r", "add r", "cmp r", "mov r", "lea r", "jne 0x"].iter().any(|text| table.contains(text)),
        "{table}"
    );

    let html = ["export", "--format", "html", "-o", "report.html"];
    for command in [&["report"][..], &["annotate"], &["timeline", "--svg", "lanes.svg"], &html] {
        wine.scoville(command, 0);
    }
    assert!(wine.scratch.read("report.html").contains("<html"));
    assert!(wine.scratch.read("lanes.svg").contains("split.exe"));
}

#[test]
#[ignore = "scripts/cross runs it"]
fn clang_lines_come_from_a_pdb_and_only_from_this_builds() {
    let clang = |name| {
        let libraries = format!("-L$(dirname $({GCC} -print-libgcc-file-name))");
        format!(
            "clang --target=x86_64-w64-mingw32 {FLAGS} -gcodeview -fuse-ld=lld {libraries} -Wl,--pdb={name}.pdb split.c -o {name}.exe"
        )
    };
    let Some(wine) = Wine::built_by(&format!("{}; {} -Os", clang("split"), clang("other"))) else { return };
    wine.assert_three_to_one("split.exe", "split.c", &SPLIT_PATH);

    wine.scratch.sh("mv other.pdb split.pdb");
    wine.scoville(&["split.exe"], 0);
    let report = wine.scratch.report(&[]);
    assert!(report.finding("debug-file-mismatch")["message"].as_str().unwrap().contains("split.pdb"));
    assert!(report.sum("percent", |row| row["module"] == "split.exe") > 50.0, "{report}");
    assert!(report.rows().iter().all(|row| row["module"] != "split.exe" || row["line"].is_null()), "{report}");
}

#[test]
#[ignore = "scripts/cross runs it"]
fn nim_shows_its_own_names_and_lines() {
    let script = format!(
        "nim c -d:mingw --cpu:amd64 -d:release --debugger:native --nimcache:cache --passC:\"{FLAGS}\" split.nim"
    );
    let Some(wine) = on_path("nim").and_then(|_| Wine::built_by(&script)) else { return };
    wine.assert_three_to_one("split.exe", "split.nim", &["main", "threeQuarters"]);
}

#[test]
#[ignore = "scripts/cross runs it"]
fn threads_children_and_relocated_dlls_count_and_idle_threads_do_not() {
    let Some(wine) = Wine::with_family() else { return };
    // The program has that address, so each DLL is moved, and the second to where the first was.
    let dll =
        |name| format!("{GCC} {FLAGS} -shared -DNAME=in_{name} -Wl,--image-base=0x140000000 plugin.c -o {name}.dll");
    wine.scratch.sh(&format!("{}; {}", dll("first"), dll("second")));
    wine.scoville(&["family.exe"], 0);
    let stacks = wine.scratch.report(&["--stacks"]);
    let paths: [&[&str]; 4] = [&["in_thread"], &["wmain", "in_first"], &["wmain", "in_second"], &["wmain", "in_child"]];
    let shares = paths.map(|path| stacks.percent_under(path));
    let sum: f64 = shares.iter().sum();
    assert!(sum > 55.0 && shares.iter().all(|share| (0.12..0.4).contains(&(share / sum))), "{shares:?} in {stacks}");
    assert!(stacks.percent_under(&["idle"]) < 3.0, "{stacks}");
}

#[test]
#[ignore = "scripts/cross runs it"]
fn a_child_that_is_found_while_it_is_being_made_has_whole_stacks() {
    let Some(wine) = Wine::with_family() else { return };
    wine.scoville(&["family.exe", "brood"], 0);
    let stacks = wine.scratch.report(&["--stacks"]);
    let share =
        |is_whole: bool| stacks.sum("percent", |row| row["function"] == "in_child" && row["complete"] == is_whole);
    assert!(share(true) > 55.0 && share(false) == 0.0, "{stacks}");
}

#[test]
#[ignore = "scripts/cross runs it"]
fn arguments_paths_and_exit_codes_pass_through() {
    let Some(wine) = Wine::with_family() else { return };
    wine.scratch.sh("mkdir 'dé jà 辣' && mv family.exe 'dé jà 辣'");
    wine.scoville(&["-o", "辣 é.scov", "dé jà 辣\\family.exe", "42", "a b", "say \"hi\"", "", "end\\", "辣"], 42);
    assert_eq!(wine.scratch.read("arguments"), "[a b][say \"hi\"][][end\\][辣]");
    assert_eq!(wine.scratch.report(&["辣 é.scov"]).0["sampler"], "pause");
    // Only Windows programs see all 32 bits of a status.
    wine.scratch.write("status.bat", "@scoville.exe cmd /c exit 70000\r\n@echo %errorlevel% >status\r\n@exit 0\r\n");
    assert_eq!(Background::start(&mut wine.command(&["cmd", "/c", "status.bat"])).exit_code(), Some(0));
    assert_eq!(wine.scratch.read("status").trim(), "70000");
    assert!(wine.scoville(&["missing"], 127).contains("missing: not found"));
}

#[test]
#[ignore = "scripts/cross runs it"]
fn what_windows_lacks_is_said() {
    let Some(wine) = Wine::with_family() else { return };
    assert!(wine.scoville(&["--sampler", "perf", "family", "0"], 125).contains("Windows has no perf events"));
    wine.scoville(&["--heap", "--waits", "family", "0"], 0);
    let report = wine.scratch.report(&[]);
    assert!(["heap-unavailable", "waits-unavailable"].iter().all(|code| report.codes().contains(code)), "{report}");
}

#[test]
#[ignore = "scripts/cross runs it"]
fn attach_leaves_the_program_running() {
    let Some(wine) = Wine::with_family() else { return };
    let (mut program, pid) = wine.lingering(&["family.exe", "linger"]);
    wine.scoville(&["attach", &pid, "--duration", "1"], 0);
    let stacks = wine.scratch.report(&["--stacks"]);
    assert!(stacks.percent_under(&["wmain", "linger"]) > 60.0, "{stacks}");
    wine.scratch.write("go", "");
    assert_eq!(program.exit_code(), Some(0));
    assert!(wine.scoville(&["attach", "999996"], 1).contains("no process 999996"));
}

#[test]
#[ignore = "scripts/cross runs it"]
fn ctrl_c_ends_an_attach_with_a_whole_profile() {
    let Some(wine) = Wine::with_family() else { return };
    let (mut program, pid) = wine.lingering(&["family.exe", "linger"]);
    let mut scoville = Background::start(&mut wine.command(&["scoville.exe", "attach", &pid]));
    wait_until("samples are written", || {
        std::fs::metadata(wine.scratch.path("profile.scov")).is_ok_and(|file| file.len() > 400)
    });
    // Wine turns this signal into Ctrl-C.
    scoville.signal("INT");
    assert_eq!(scoville.exit_code(), Some(0));
    assert!(!wine.scratch.report(&[]).codes().contains(&"incomplete-profile"));
    wine.scratch.write("go", "");
    assert_eq!(program.exit_code(), Some(0));
}
