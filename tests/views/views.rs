//! `annotate`, `diff` and `top`.

use crate::support::{Background, Report, Scratch, Terminal, User, installed, on_path, output_of, text, wait_until};

fn words_of<'t>(printed: &'t str, mark: &str) -> Vec<&'t str> {
    printed
        .lines()
        .find(|line| line.contains(mark))
        .unwrap_or_else(|| panic!("no {mark} in\n{printed}"))
        .split_whitespace()
        .collect()
}

#[test]
fn annotate_gives_self_total_and_loop_shares() {
    let scratch = Scratch::new(User::Ordinary);
    scratch.write("profile.scov", crate::support::made::profile(None));
    let printed = scratch.sh("./scoville annotate");
    for line in [
        "   self  total   loop   line",
        "                34.8%      2      for x",
        "  34.8%  34.8%             3",
        "         34.8%             8",
    ] {
        assert!(printed.contains(line), "{line} is not in\n{printed}");
    }
    assert_eq!(words_of(&scratch.sh("./scoville annotate --measure wait"), "sleep()")[0], "37.5%");
    let only = scratch.sh("./scoville annotate --only parse");
    assert!(only.contains("y += x") && !only.contains("sleep()"), "{only}");
    let unknown = scratch.scoville(&["annotate", "--only", "nothing"]).output().unwrap();
    assert!(unknown.status.code() == Some(1) && text(&unknown.stderr).contains("no file or function matches"));
}

#[test]
fn annotate_needs_neither_the_source_nor_the_binary() {
    let scratch = Scratch::native(User::Ordinary, &["split"]);
    let printed = scratch.sh("./scoville bin/split 2>/dev/null; rm -r bin split.c; ./scoville annotate --asm");
    let share = |word: &str| word.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    let reported = scratch.report(&[]).percent_at("split.c", 5);
    assert!(
        reported > 60.0 && (share(words_of(&printed, "/* HOT75 */")[0]).unwrap() - reported).abs() < 0.06,
        "{printed}"
    );
    let listing = printed.split("\nhot_three_quarters ").nth(1).unwrap().split("\n\n").next().unwrap();
    let listed: f64 = listing.lines().filter_map(|line| share(line.split_whitespace().next()?)).sum();
    assert!((listed - reported).abs() < 2.0, "{printed}");
}

#[test]
fn annotate_shows_what_cython_a_does_with_or_without_a_profile() {
    let Some(bin) = installed("cython-3/bin") else { return };
    let scratch = Scratch::with(&["workloads/cython"]);
    let path = format!("export PATH={}:$PATH PYTHONPATH=site OPENBLAS_NUM_THREADS=1;", bin.display());
    scratch.sh(&format!(
        "{path} pip install -q --no-index --no-deps --no-build-isolation --target site -Cbuild-dir=build \\
             -Csetup-args=-Ddebug=true -Csetup-args=-Doptimization=0 .
         cython -3 -a -I src src/hotcy/_kernels.pyx -o reference.c
         ./scoville python -c 'import driver; driver.hot(0.3)'"
    ));
    let of_build = scratch.sh("./scoville annotate build --only _kernels.pyx");
    let (reference, source) = (scratch.read("reference.html"), scratch.read("src/hotcy/_kernels.pyx"));
    let mut scored = 0;
    // `cython -a` shares a function's own set-up differently, so only statements are compared.
    for (number, line) in (1..).zip(source.lines()).filter(|(_, line)| line.trim_start().starts_with("return ")) {
        let before = reference.split(&format!(">{number:02}</span>:")).next().unwrap();
        let score = before.rsplit("cython line score-").next().unwrap().split('"').next().unwrap();
        let shown = format!("{:>7}{number:>7}  {line}\n", if score == "0" { "" } else { score });
        assert!(of_build.contains(&shown), "{shown} is not in\n{of_build}");
        scored += usize::from(score != "0");
    }
    assert!(scored >= 3);
    for module in ["site/hotcy/_kernels*.so", "build/_kernels*.so"] {
        assert_eq!(scratch.sh(&format!("./scoville annotate {module} --only _kernels.pyx")), of_build);
    }
    let recorded = scratch.sh("./scoville annotate --only _kernels.pyx --generated");
    assert!(recorded.contains("loop python   line") && recorded.contains("PyFloat_FromDouble"), "{recorded}");
    assert!(words_of(&recorded, "# HOT75")[0].ends_with('%'));

    let edited = scratch
        .sh("sed -i 1d src/hotcy/_kernels.pyx; ./scoville annotate build --html build.html; ./scoville annotate build");
    assert!(
        edited.contains("stale-source") && words_of(&edited, "# HOT75")[0] == words_of(&of_build, "# HOT75")[0],
        "{edited}"
    );
    assert!(scratch.sh("rm -r build; ! ./scoville annotate site/hotcy/_kernels*.so").contains("keep the build folder"));
    crate::support::readers::read_with("report.cjs", &scratch, &["cython", "build.html"]);
}

#[test]
fn diff_follows_moved_lines_and_tells_change_from_noise() {
    let scratch = Scratch::with(&["workloads/native/burn.h"]);
    let program = |rounds| {
        format!(
            "#include \"burn.h\"\nFRAME void part(int ms) {{\n  BURN_MS(ms);\n}}\nint main(void) {{\n  BURN_MS(300);\n  part({rounds});\n}}\n"
        )
    };
    scratch.write("old.c", program(200));
    scratch.write("new.c", format!("/* moved */\n\n\n{}", program(700)));
    scratch
        .sh("for name in old new; do gcc -O2 -g $name.c -o $name; ./scoville --rate 500 -o $name.scov ./$name; done");
    let diff = Report::parse(&output_of(&mut scratch.scoville(&["diff", "old.scov", "new.scov", "--json"])).stdout);
    let row = |source: &str| diff.rows().iter().find(|row| row["source"] == source).unwrap();
    let (grown, same) = (row("BURN_MS(ms);"), row("BURN_MS(300);"));
    assert!(grown == &diff.rows()[0] && grown["verdict"] == "slower" && grown["line"] == 6, "{grown}");
    assert!(same["verdict"] == "noise" && same["old"]["samples"].as_u64() > Some(20), "{same}");
    let status =
        |arguments: &str| scratch.scoville(&["diff"]).args(arguments.split(' ')).output().unwrap().status.code();
    assert!(scratch.sh("./scoville diff old.scov new.scov --phases --json").contains("\"phase\":\"running\""));
    assert_eq!(status("old.scov new.scov --fail-above 20"), Some(1));
    assert_eq!(status("old.scov new.scov --fail-above 300"), Some(0));
    assert_eq!(status("new.scov old.scov --fail-above 0"), Some(0));
    assert_eq!(status("old.scov new.scov --fail-above nan"), Some(2));
    assert!(words_of(&scratch.sh("./scoville diff new.scov old.scov -p"), " part").contains(&"faster"));
}

#[test]
fn top_switches_views_and_gives_the_terminal_back() {
    let Some(_) = on_path("tmux") else { return };
    let scratch = Scratch::with(&["workloads/native/burn.h"]);
    scratch.write("spin.c", "#include \"burn.h\"\n#include <sys/prctl.h>\nint main(void) {\n  prctl(PR_SET_PTRACER, -1L);\n  BURN_MS(200000); /* SPIN */\n}\n");
    scratch.sh("gcc -O2 -g spin.c -o spin");
    let mut spinning = Background::start(&mut scratch.command("./spin"));
    let piped = scratch.scoville(&["top", &spinning.pid()]).output().unwrap();
    assert!(piped.status.code() == Some(2) && text(&piped.stderr).contains("needs a terminal"));

    let terminal = Terminal(&scratch);
    let script = format!(
        "stty -g >before; for n in 1 2 3; do sh -c 'echo $$ >pid; exec ./scoville top {}'; echo ended $n $?; stty -g >after$n; read x; done",
        spinning.pid()
    );
    terminal.tmux(&["new-session", "-d", "-x", "110", "-y", "30", &script]);
    for round in 1..=3 {
        terminal.wait_for("spin.c:5  main  BURN_MS(200000); /* SPIN */");
        terminal.tmux(&["send-keys", "t"]);
        terminal.wait_for(&format!("thread {0} of spin ({0})", spinning.pid()));
        match round {
            1 => drop(terminal.tmux(&["send-keys", "q"])),
            2 => drop(scratch.sh("kill -TERM $(cat pid)")),
            _ => {
                assert!(spinning.0.try_wait().unwrap().is_none());
                spinning.signal("KILL");
            }
        }
        terminal.wait_for(&format!("ended {round} 0"));
        wait_until("the terminal's modes are as before", || {
            scratch.read(&format!("after{round}")) == scratch.read("before")
        });
        assert_eq!(terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"]).trim(), "0 1 1");
        terminal.tmux(&["send-keys", "Enter"]);
    }
}
