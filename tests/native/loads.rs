//! Programs that would starve scoville, or that sampling would slow down a lot.

use crate::support::{
    Background, Report, Scratch, User, assert_near, each_way, go_on_alone, in_turn, undisturbed, users, wait_until,
};

#[test]
fn a_hundred_busy_threads_on_one_core_keep_their_stacks() {
    let scratches = users().into_iter().map(|user| Scratch::new(user).fixture("crowd", "")).collect::<Vec<_>>();
    go_on_alone();
    for scratch in &scratches {
        undisturbed(|| {
            scratch.sh("taskset -c 0 ./scoville ./crowd 100 50");
            let stacks = scratch.report(&["--stacks"]);
            let [early, late] = ["early", "late"].map(|function| stacks.percent_under(&["work", function]));
            assert!(early + late > 95.0 && stacks.total("lost") == 0.0, "{stacks}");
            assert_near(100.0 * early / (early + late), 25.0, &stacks);
            assert!((4900.0..5500.0).contains(&stacks.total("time_ms")), "{stacks}");
            // The main thread holds what the ended workers' samples left out, which is bounded above.
            let threads = scratch.report(&["--threads"]);
            let busiest = threads.rows().iter().find(|row| row["tid"] != row["pid"]).unwrap();
            assert!(busiest["percent"].as_f64() < Some(2.5), "{threads}");
        });
    }
}

#[test]
fn the_agent_lowers_its_rate_before_its_channel_is_full() {
    let scratch = Scratch::with(&[]).fixture("brief", "");
    in_turn(true, || {
        let command = [
            "--sampler",
            "agent",
            "sh",
            "-c",
            "echo >started; until [ -e go ]; do sleep 0.01; done; ./brief deep; echo >ended",
        ];
        let mut scoville = Background::start(&mut scratch.scoville(&command));
        wait_until("the program starts", || scratch.path("started").exists());
        scoville.signal("STOP");
        scratch.write("go", "");
        wait_until("the program ends", || scratch.path("ended").exists());
        scoville.signal("CONT");
        assert_eq!(scoville.exit_code(), Some(0));
    });
    let stacks = scratch.report(&["--stacks", "--process", "brief"]);
    stacks.finding("rate-lowered");
    // At the full rate, the channel would hold a third of the samples.
    assert!(stacks.percent_under(&["main", "descend"]) > 80.0, "{stacks}");
}

#[test]
fn only_a_brief_tool_with_nothing_to_lose_is_started_without_the_agent() {
    let prepare = |scratch: Scratch| {
        let scratch = scratch.fixture("brief", "");
        scratch.sh("gcc -O2 -s brief.c -o tool; gcc -O2 -s -DSTARTS_PROGRAMS brief.c -o wrapper");
        scratch
    };
    each_way(prepare, |way| {
        let last_of_many =
            |program| format!("for i in $(seq 40); do ./{program} >/dev/null; done; sleep 0.3; ./{program}");
        let script = [
            "./tool",
            &last_of_many("brief"),
            &last_of_many("wrapper"),
            &last_of_many("tool"),
            "./tool deep",
            "./tool",
        ];
        let said = way.record(&format!("bash -c '{}'", script.join("; ")));
        assert_eq!(&said[..6], if way.has_perf { "111001" } else { "111111" });
        if way.has_perf {
            let stacks = way.stacks();
            assert!(stacks.finding("agent-unavailable")["message"].to_string().contains("within milliseconds"));
            assert!(way.scratch.report(&["--process", "tool"]).total("samples") > 350.0);
        }
    });
}

#[test]
fn a_storm_of_switches_keeps_its_lines_and_the_rate_comes_back() {
    let scratch = Scratch::new(User::Ordinary).fixture("storm", "");
    go_on_alone();
    undisturbed(|| {
        scratch.sh("./scoville taskset -c 0 ./storm");
        let stacks = scratch.report(&["--stacks"]);
        stacks.finding("rate-lowered");
        let [ask, answer, compute] = ["ask", "answer", "compute"]
            .map(|function| stacks.sum("time_ms", |row| Report::passes(row, &["main", function])));
        assert!(ask > 450.0 && answer > 400.0 && (560.0..660.0).contains(&compute), "{stacks}");
        assert!(stacks.sum("samples", |row| Report::passes(row, &["compute"])) > 450.0, "{stacks}");
        let elapsed = scratch.report(&["--stacks", "--measure", "elapsed"]);
        assert!(elapsed.sum("time_ms", |row| Report::passes(row, &["nap"])) > 240.0, "{elapsed}");
    });
}
