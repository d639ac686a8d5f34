//! Towards its shell, scoville stops and dies as the program does.

use super::no_harm::state;
use crate::support::*;
use std::os::unix::process::{CommandExt, ExitStatusExt};

fn start(scratch: &Scratch, options: &str, script: &str) -> Background {
    scratch.sh("rm -f pid done");
    scratch.write("job", format!("echo $$ > new; mv new pid; {script}"));
    let command = format!("exec env --default-signal ./scoville {options} sh job 2> table");
    let job = Background::start(scratch.command("sh").args(["-c", &command]).process_group(0));
    wait_until("the program runs", || scratch.path("pid").exists());
    job
}

#[test]
fn a_program_that_dies_of_ctrl_c_takes_scoville_with_it_once_the_profile_is_saved() {
    let scratch = Scratch::with(&[]);
    let mut job = start(&scratch, "", "exec sleep 60");
    scratch.sh(&format!("kill -INT -- -{}", job.pid()));
    assert_eq!(job.0.wait().unwrap().signal(), Some(2));
    assert!(
        scratch.read("table").contains("ended by SIGINT")
            && !scratch.report(&[]).codes().contains(&"incomplete-profile")
    );
    assert_eq!(start(&scratch, "", "kill -TERM $$").exit_code(), Some(143));
}

#[test]
fn scoville_stops_when_the_program_stops_itself_and_goes_on_when_it_does() {
    let scratch = Scratch::with(&[]);
    for options in ["", "--sampler pause"] {
        for (signal, whom) in [("TSTP", "-SCOVILLE"), ("TTIN", "SCOVILLE"), ("STOP", "$(cat pid)")] {
            let mut job = start(&scratch, options, &format!("kill -{signal} $$; exit 5"));
            wait_until("scoville has stopped", || state(&job.pid()) == 'T');
            scratch.sh(&format!("kill -CONT -- {}", whom.replace("SCOVILLE", &job.pid())));
            assert_eq!(job.exit_code(), Some(5), "{options} {signal}");
        }
    }
}

#[test]
fn scoville_runs_on_when_the_program_handles_ctrl_z() {
    let scratch = Scratch::with(&[]);
    let mut job =
        start(&scratch, "", "trap 'touch done' TSTP; touch set; until [ -e done ]; do :; done; sleep 0.2; exit 5");
    wait_until("the handler is set", || scratch.path("set").exists());
    job.signal("TSTP");
    assert_eq!(job.exit_code(), Some(5));
}
