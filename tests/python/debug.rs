//! `scoville debug`, scripted, on ordinary `-g` builds.

use crate::support::{Scratch, installed, text};

struct Project {
    scratch: Scratch,
    python: String,
    gdb_folder: String,
}

impl Project {
    fn built(source: &str) -> Option<Self> {
        let bin = installed("cython-3/bin")?;
        let gdb_folder = installed("gdb/bin")?.display().to_string();
        let scratch = Scratch::with(&["workloads/cython", "fixtures/stepping.pyx", "fixtures/names.pyx"]);
        let python = bin.join("python").display().to_string();
        scratch.sh(&format!(
            "{python} -m cython -I src {source}.pyx
            gcc -O0 -g -shared -fPIC -I$({python} -c 'import sysconfig; print(sysconfig.get_path(\"include\"))') {source}.c -o {source}.so"
        ));
        Some(Self { scratch, python, gdb_folder })
    }

    /// The output must hold each expected text, in order.
    #[track_caller]
    fn assert_says(&self, program: &str, commands: &str, expected: &[&str]) {
        self.scratch.write("main.py", program);
        self.scratch.write("commands", commands.replace("; ", "\n"));
        let debug = format!(
            "PATH={}:$PATH PYTHONPATH=src ./scoville debug -x commands --batch -- {} main.py 2>&1 || true",
            self.gdb_folder, self.python
        );
        let output = self.scratch.sh(&debug);
        let mut rest = &*output;
        for text in expected {
            rest = rest.split_once(text).unwrap_or_else(|| panic!("no {text:?} in its place:\n{output}")).1;
        }
        assert!(!output.contains("Python Exception"), "{output}");
    }
}

#[test]
fn it_steps_through_a_fused_function_and_explains_misses() {
    let Some(project) = Project::built("src/hotcy/_kernels") else { return };
    let program = "from array import array\nfrom hotcy import _kernels as k\nk.smooth(array('d', [2, 4]), 1)\nk.smooth(array('f', [8]), 1)\nk.split(5_000_000)\n";
    project.assert_says(
        program,
        "cy break smooth split; cy run; cy next 3; cy print a; cy step; cy bt; cy up; cy down; cy finish; cy next; cy step; \
         cy finish; cy print acc; cy finish; cy cont; cy print a[0]; cy cont; cy next 2; cy list; cy cont",
        &[
            "smooth at src/hotcy/_kernels.pyx:30",
            "_kernels.pyx:33",
            "shape=(2,)) [2.0, 4.0]",
            "damp at src/hotcy/_kernels.pyx:13",
            "#1  smooth at src/hotcy/_kernels.pyx:33",
            "halve at src/hotcy/_mathx.pxd:2",
            "acc = 2.49999",
            "Left the Cython code",
            "a[0] = 8.0",
            "split at src/hotcy/_kernels.pyx:20",
            "> 23\t",
            "exited normally",
        ],
    );
    project.assert_says(
        program,
        "cy break _kernels.pyx:21 nothing _mathx.pxd:3; cy run; cy print y; cy delete _mathx.pxd:3; cy cont",
        &[
            "_kernels.pyx:21 has no code",
            "halve at src/hotcy/_mathx.pxd:3",
            "y = 1.2499",
            "No breakpoint was set for nothing",
        ],
    );
    project.scratch.sh("strip -g src/hotcy/_kernels.so");
    project.assert_says(program, "cy break smooth; cy run", &["has no debug info", "-Ddebug=true"]);
}

#[test]
fn next_keeps_to_its_call_and_thread_and_a_crash_shows_its_line() {
    let Some(project) = Project::built("stepping") else { return };
    let threads = "import stepping, threading\nthreading.Thread(target=lambda: [stepping.work(1) for _ in range(200)]).start()\nstepping.work(5)\n";
    project.assert_says(
        threads,
        "cy break stepping.pyx:5; cy run; cy delete; cy next; cy locals; cy print n; cy print table[1]; cy print index[0]",
        &["# RECURSE", "# MULTIPLY", "below = 24", "n = 5", "n = 5", "table[1] = 20", "factorial has no variable index; it has below, n."],
    );
    project.assert_says(
        "import stepping\nstepping.crash(['a', 1])\n",
        "cy run; cy print names; cy bt",
        &["SIGSEGV", "crash at stepping.pyx:18", "names = ['a', 1]", "<module> at ", "main.py:2"],
    );
}

#[test]
fn print_follows_cythons_scopes_and_refuses_what_c_would_get_wrong() {
    let Some(project) = Project::built("names") else { return };
    let at_the_end = [
        ("item", "item = 2000"),
        ("scale", "scale = 4"),
        ("colour", "colour = BLUE"),
        ("self.items", "self.items = ['hi']"),
        ("table[self.count] + sizeof(\"item\")", " = 25\n"),
        ("self.view[-1] - grid[1][0]", " = 4\n"),
        ("self.items[0]", "self.items is a Python object"),
        ("1 + label", "label is a Python object"),
        ("self.inner.count", "self.inner is None"),
        ("table[table[0]]", "outside table, a C array of 3 items"),
        ("grid[0][-1] + 1", "outside grid[0]"),
        ("grid[1, 0]", "its own brackets"),
        ("self.view[0.5]", "no integer"),
        ("not scale", "not scale = False"),
        ("scale < 4 or table[1]", " = 20\n"),
        ("1 < scale < 3", " = False"),
        ("self.inner is None", " = True"),
        ("scale in table", "`in` cannot stand here"),
        ("sizeof(index)", "has no variable index"),
    ];
    // An error would end the command file.
    let prints = at_the_end.map(|(typed, _)| {
        format!("python\ntry: gdb.execute('cy print {typed}')\nexcept gdb.error as e: print(e)\nend")
    });
    project.assert_says(
        "import array, names\nnames.Bag().fill('hi', array.array('i', [7, 8]), 3)\n",
        &format!(
            "cy break names.pyx:25; cy run; cy print item; cy delete; cy break names.pyx:28; cy cont; cy cont; cy locals; \
             cy delete; cy break names.pyx:30; cy cont; {}",
            prints.join("; ")
        ),
        &[&["item = 7", "number = 14", "scale = 4"][..], &at_the_end.map(|(_, answer)| answer)].concat(),
    );
}

#[test]
fn a_condition_means_what_it_does_in_python_and_nogil_hides_no_frame() {
    let Some(project) = Project::built("stepping") else { return };
    let program = "import stepping\ndef caller():\n    stepping.total(bytes(range(100, 160)), None)\ncaller()\n";
    let at = format!("stepping.pyx:{}", project.scratch.marked_line("stepping.pyx", "ADD"));
    let stops = [
        ("i == 5", 5),
        ("i > 5 and not i % 4 != 3", 7),
        ("not (i < 20 or items[i] == 120) and label is None", 21),
        ("25 < i < 27 or i & 32 == 32", 26),
        ("25 < i < 27 or i & 32 == 32", 32),
        ("i < 60 and items[i] == 0 or i == 60", 60),
    ];
    let commands = stops.map(|(condition, _)| format!("cy delete; cy break {at} if {condition}; cy cont; cy print i"));
    let answers = stops.map(|(_, i)| format!("\ni = {i}\n"));
    let frames = ["#0  total at ", "Python frames:\n    caller at ", "main.py:3\n    <module> at ", "main.py:4\n"];
    project.assert_says(
        program,
        &format!("cy break total; cy run; {}; cy bt; cy cont", commands.join("; ")),
        &[&answers.each_ref().map(String::as_str)[..], &frames, &["exited normally"]].concat(),
    );
    project.assert_says(
        program,
        &format!("cy break {at} if j == 5; cy run; cy print i; cy break {at} if i = 5"),
        &["`j == 5` cannot be tested here: total has no variable j", "\ni = 0\n", "would change a variable"],
    );
}

#[test]
fn a_missing_gdb_is_explained() {
    let output = Scratch::with(&[]).scoville(&["debug", "--", "python"]).env("PATH", "/nowhere").output().unwrap();
    assert!(output.status.code() == Some(1) && text(&output.stderr).contains("apt install gdb"), "{output:?}");
}
