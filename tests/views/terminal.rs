//! What is printed fits a terminal, and keeps the words that matter.

use crate::support::Scratch;

fn templates() -> Scratch {
    let scratch = Scratch::with(&["workloads/cost/templates.cpp"]);
    scratch.sh("mkdir -p a/rather/long/folder/of/sources; mv templates.cpp a/rather/long/folder/of/sources
    sed -i s/12000/120000/ a/rather/long/folder/of/sources/templates.cpp
    g++ -O1 -g -DPART=1 a/rather/long/folder/of/sources/templates.cpp; ./scoville --waits ./a.out");
    scratch
}

#[test]
fn every_view_fits_and_keeps_each_name_and_line() {
    let scratch = templates();
    let views = ["lines", "mine", "procedures", "regions", "addresses", "stacks", "modules", "threads", "processes"];
    let others = ["annotate --asm", "explain", "timeline", "diff profile.scov profile.scov --mine"];
    for columns in [60, 80, 120] {
        for command in views.iter().map(|view| format!("report --{view}")).chain(others.map(String::from)) {
            let printed = scratch.sh(&format!("COLUMNS={columns} ./scoville {command}"));
            // A fix that is a command stays whole, so that it can be pasted.
            let too_wide = printed.lines().find(|line| line.chars().count() > columns && !line.contains("fix: "));
            assert_eq!(too_wide, None, "{command} at {columns}:\n{printed}");
        }
        let printed = scratch.sh(&format!("COLUMNS={columns} ./scoville report --mine --focus regex_match -n 1"));
        assert!(["templates.cpp:22", "work", "regex_match"].iter().all(|word| printed.contains(word)), "{printed}");
    }
    assert!(scratch.sh("./scoville report --mine").contains("a/rather/long/folder/of/sources/templates.cpp:22"));

    let own = scratch.report(&["--stacks", "--mine"]);
    let mut frames = own.rows().iter().flat_map(|row| row["frames"].as_array().unwrap());
    assert!(frames.all(|frame| frame["module"] == "a.out") && own.percent_through("templates.cpp", 22) > 20.0, "{own}");
    let modules = scratch.sh("./scoville report --modules -n 0");
    assert!(modules.lines().filter(|line| line.ends_with("[kernel]")).count() <= 1, "{modules}");
}

#[test]
fn assembly_has_the_hot_loop_with_its_label_and_the_rest_on_request() {
    let scratch = Scratch::with(&["workloads/causes/native.c"]);
    scratch.sh("gcc -O2 -g -pthread native.c -lm; ./scoville ./a.out strided-access");
    let listing = |options: &str| {
        let printed = scratch.sh(&format!("./scoville annotate --asm {options}"));
        printed.split("\nadd_by_column  ").nth(1).unwrap().split("\n\n").next().unwrap().to_owned()
    };
    let (hot, whole) = (listing(""), listing("--only add_by_column"));
    assert!(hot.contains(" L1:\n") && hot.contains("jne L1\n") && !hot.contains("  ret"), "{hot}");
    assert!(whole.contains("  ret") && !whole.contains("..."), "{whole}");
}

#[test]
fn a_function_that_only_a_stray_sample_met_is_not_disassembled() {
    let scratch = Scratch::with(&["workloads/native/burn.h", "workloads/native/split.c"]);
    scratch.sh("gcc -O2 -g split.c; ./scoville --rate 2 ./a.out");
    let samples = scratch.report(&["--measure", "cpu"]).total("samples") as usize;
    let file = std::fs::File::open(scratch.path("profile.scov")).unwrap();
    let listings = scoville_profile::read(file, scoville_profile::Detail::Totals).unwrap().names.listings.len();
    assert!(samples > 0 && listings <= samples / 3, "{listings} listings for {samples} samples");
}

#[test]
fn the_next_step_after_no_cause_names_the_same_profile() {
    let said = Scratch::with(&[]).sh("./scoville -o 'my run.scov' true; COLUMNS=200 ./scoville explain 'my run.scov'");
    assert!(said.contains("`scoville annotate 'my run.scov' --asm`"), "{said}");
}

#[test]
fn a_finding_is_said_once_and_a_device_is_no_saved_profile() {
    let scratch = Scratch::with(&["workloads/native/burn.h", "workloads/native/split.c"]);
    let said = scratch.sh("gcc -O2 split.c; ./scoville ./a.out 2>/dev/null; ./scoville diff profile.scov profile.scov");
    assert_eq!(said.matches("no-debug-info:").count(), 1, "{said}");
    let said = scratch.sh("./scoville -o /dev/null true");
    assert!(said.contains(" wall") && !said.contains("Saved"), "{said}");
}
