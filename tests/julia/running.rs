//! A Julia that is running: attaching to one, and reading its profile before it ends.

use super::jit::every_julia;
use super::package::assert_work;
use crate::support::*;

#[test]
fn attaching_names_the_code_that_was_compiled_before() {
    for julia in every_julia() {
        let scratch = Scratch::with(&["fixtures/julia"]);
        // A backtrace makes 1.12 unpack the objects on it, so both forms are read.
        let script = "include(\"burn.jl\"); work(0.0); @noinline main() = (stacktrace(); touch(\"ready\"); \
                      while true; work(0.02); end); main()";
        let process = Background::start(scratch.command(&julia).args(["-e", script]).env_remove("ENABLE_GDBLISTENER"));
        wait_until("Julia has compiled", || scratch.path("ready").exists());
        let said = scratch.sh(&format!("./scoville attach {} --duration 2", process.pid()));
        assert!(!said.contains("ENABLE_GDBLISTENER"), "{said}");
        assert_work(&scratch, "profile.scov", 100.0);
        let stacks = scratch.report(&["--stacks", "--focus", "work"]);
        assert!(stacks.percent_under(&["jl_repl_entrypoint", "main", "work", "burn"]) > 95.0, "{stacks}");
    }
}

#[test]
fn a_recording_that_goes_on_says_so_and_has_its_names_even_if_it_is_killed() {
    let Some(julia) = every_julia().next() else { return };
    let scratch = Scratch::with(&["fixtures/julia"]);
    let script = "include(\"burn.jl\"); @noinline idle() = while isfile(\"ready\"); burn(0.002); sleep(0.02); end; \
                  work(0.8); touch(\"ready\"); idle()";
    let mut recorder = Background::start(&mut scratch.scoville(&[&julia, "-e", script]));
    wait_until("the work is done", || scratch.path("ready").exists());
    wait_until("the work is in the file", || scratch.report(&["--procedures"]).total_in("idle") > 0.0);
    let message = || scratch.report(&[]).finding("incomplete-profile")["message"].to_string();
    assert!(message().contains("still recording"), "{}", message());
    assert_work(&scratch, "profile.scov", 600.0);

    recorder.signal("KILL");
    recorder.exit_code();
    std::fs::remove_file(scratch.path("ready")).unwrap();
    wait_until("the file is free", || message().contains("ends early"));
    assert_work(&scratch, "profile.scov", 600.0);
}
