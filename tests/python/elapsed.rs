//! Where the elapsed time went, and why.

use crate::suite_ruby::gem::with_gem;
use crate::support::{
    Background, Report, Scratch, User, Way, as_a_user, go_on_alone, in_turn, installed, on_path, users, wait_until,
};
use serde_json::Value;

const PYTHON: &str = "servers/bin/python";
const REASONS: [&str; 5] = ["waiting (", "serial (", "imbalance (", "lock-contention (", "blocked-event-loop ("];

fn copy(scratch: Scratch) -> Scratch {
    let scratch = scratch.copy(&["fixtures/elapsed", "workloads/elapsed", "../include"]);
    std::fs::create_dir_all(scratch.path("site/scoville")).unwrap();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/python/scoville")).unwrap().flatten() {
        let _ = std::fs::copy(file.path(), scratch.path("site/scoville").join(file.file_name()));
    }
    scratch
}

fn built(command: &'static str) -> impl Fn(Scratch) -> Scratch {
    move |scratch| {
        let scratch = copy(scratch);
        scratch.sh(command);
        scratch
    }
}

fn compile_rust(scratch: &Scratch, arguments: &[&str]) {
    let mut rustc = std::process::Command::new(on_path("rustc").unwrap());
    assert!(rustc.args(["-O", "-g"]).args(arguments).current_dir(scratch.path("")).status().unwrap().success());
}

fn elapsed(scratch: &Scratch, view: &str) -> Report {
    scratch.report(&["--measure", "elapsed", view])
}

/// On one line each.
fn reasons(way: &Way, arguments: &str) -> Vec<String> {
    let summary = way.record(arguments).replace("\n  ", " ");
    println!("{summary}");
    summary.lines().filter(|line| REASONS.iter().any(|code| line.contains(code))).map(str::to_owned).collect()
}

#[track_caller]
fn assert_reason(reasons: &[String], code: &str, part: &str) {
    assert!(matches!(reasons, [only] if only.contains(code) && only.contains(part)), "{code} {part}: {reasons:?}");
}

#[track_caller]
fn assert_points(found: f64, expected: f64, report: &Report) {
    assert!((found - expected).abs() <= 5.0, "{found}%, not {expected}%, in {report}");
}

/// The middleware that docs/spans.md shows for a language.
fn documented(language: &str) -> &'static str {
    let section = include_str!("../../docs/spans.md").split_once("## A row for each route").unwrap().1;
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[test]
fn each_stage_has_its_length_on_its_line_and_says_what_it_waits_for() {
    let Some(python) = installed(PYTHON) else { return };
    as_a_user(copy, |way| {
        way.record(&format!("{} stages.py", python.display()));
        let (mine, lengths) =
            (elapsed(way.scratch, "--mine"), Report::parse(way.scratch.read("stages.json").as_bytes()).0);
        let line = |mark: &str| way.scratch.marked_line("stages.py", &format!("# {mark}"));
        let total = mine.total("time_ms");
        let wall: Value = serde_json::from_str(&way.scratch.sh("./scoville timeline --json")).unwrap();
        assert!((total - 1000.0 * wall["total_s"].as_f64().unwrap()).abs() < 1.0, "{total} ms for {wall}");
        for (mark, length) in lengths.as_object().unwrap() {
            assert_points(mine.percent_at("stages.py", line(mark)), 100.0 * length.as_f64().unwrap() / total, &mine);
        }
        assert!(
            mine.percent_at("stages.py", line("BEAT")) + mine.percent_at("stages.py", line("TICK")) < 2.0,
            "{mine}"
        );
        let target =
            |mark| &mine.rows().iter().find(|row| Report::is_at(row, "stages.py", line(mark))).unwrap()["wait_for"];
        assert_eq!([target("CHILD"), target("PORT")], ["sleep 0.4", &format!("port {}", way.scratch.read("port"))]);
    });
}

#[test]
fn a_sleep_leads_the_summary_with_its_cpu_time_beside_it() {
    as_a_user(built("sed -i 's/sleep(4)/sleep(1)/' waits_*.c; gcc -O2 -g waits_summary_hides_the_wait.c"), |way| {
        let summary = way.record("./a.out");
        let mut rows =
            summary.lines().skip_while(|line| !line.starts_with(" elapsed percent      CPU  your own lines"));
        assert!(
            rows.nth(1).is_some_and(|row| row.contains("0.0 ms") && row.ends_with("sleep(1);  [sleep]")),
            "{summary}"
        );
        assert!(summary.contains(": waiting (") && !summary.contains("takes 100%"), "{summary}");
        for format in ["folded", "flamegraph", "pprof", "firefox", "speedscope", "trace", "html"] {
            way.scratch.sh(&format!("./scoville export --measure elapsed --format {format} -o out.{format}"));
        }
        way.scratch.sh("./scoville export --format scov -o out.scov");
        assert!(way.scratch.read("out.folded").lines().any(|line| line.contains("main;sleep")));
        assert_eq!(
            way.scratch.report(&["out.scov", "--measure", "elapsed"]).0["rows"],
            elapsed(way.scratch, "--lines").0["rows"]
        );
    });
}

#[test]
fn a_parallel_build_has_its_critical_path() {
    as_a_user(copy, |way| {
        assert_reason(&reasons(way, "make -j2 -f critical_path.mk"), "waiting (", "`sleep 3`");
        let processes = elapsed(way.scratch, "--processes");
        let of =
            |word: &str, field| processes.sum(field, |row| row["command"].as_str().is_some_and(|it| it.contains(word)));
        assert_points(of("sleep", "percent"), 300_000.0 / processes.total("time_ms"), &processes);
        // make does wait for each child's exec.
        let later = way.scratch.report(&[
            "--processes",
            "--measure",
            "elapsed",
            "--from",
            &format!("{}ms", of("sleep", "start_ms")),
        ]);
        assert!(
            later.sum("percent", |row| row["command"].to_string().contains("docs")) == 0.0
                && of("link", "start_ms") > of("gen", "start_ms")
                && of("gen", "start_ms") > 3000.0,
            "{processes}"
        );
    });
}

#[test]
fn each_reason_has_a_control_that_does_not_set_it_off() {
    let build = "gcc -O2 -g -pthread reasons.c; gcc -O2 -g -fopenmp openmp_imbalance_unnamed.c -o static -lm
        sed 's/parallel for/& schedule(dynamic,16)/' openmp_imbalance_unnamed.c > even.c; gcc -O2 -g -fopenmp even.c -o even -lm";
    let Some(python) = installed(PYTHON) else { return };
    as_a_user(built(build), |way| {
        let at = |file, mark| format!("{file}:{}: ", way.scratch.marked_line(file, mark));
        let mut serial = reasons(way, "./a.out serial");
        serial.truncate(1);
        assert_reason(&serial, "serial (", &at("reasons.c", "ALONE"));
        assert_reason(&reasons(way, "./a.out one-lock"), "lock-contention (", &at("reasons.c", "HELD"));
        assert_reason(&reasons(way, "./a.out two-locks"), "waiting (", &at("reasons.c", "HELD"));
        for policy in ["active", "passive"] {
            let found = reasons(way, &format!("env OMP_NUM_THREADS=2 OMP_WAIT_POLICY={policy} ./static"));
            assert_reason(&found, "imbalance (", "schedule(dynamic)");
        }
        assert_reason(
            &reasons(way, &format!("{} loop.py blocks", python.display())),
            "blocked-event-loop (",
            &at("loop.py", "BLOCKS"),
        );
        assert_reason(&reasons(way, &format!("{} loop.py", python.display())), "waiting (", "loop.py");
        for control in ["./a.out one-thread", "env OMP_NUM_THREADS=2 ./even"] {
            assert_eq!(reasons(way, control), [""; 0], "{control}");
        }
    });
}

#[test]
fn the_kernel_tells_root_who_woke_a_thread_and_otherwise_the_time_is_shared() {
    for user in users() {
        let scratch = Scratch::new(user).copy(&["fixtures/elapsed"]);
        in_turn(true, || _ = scratch.sh("gcc -O2 -g -pthread unclear_waker.c; ./scoville ./a.out"));
        let mine = elapsed(&scratch, "--mine");
        let [awaited, other] = ["AWAITED", "step = 0;;"]
            .map(|mark| mine.percent_at("unclear_waker.c", scratch.marked_line("unclear_waker.c", mark)));
        let running = 100.0 - mine.percent_in("[ready to run]");
        match user {
            User::Ordinary => assert!(mine.codes().contains(&"shared-path") || other < 5.0, "{mine}"),
            _ => assert!(awaited > 0.9 * running && other < 5.0 && !mine.codes().contains(&"shared-path"), "{mine}"),
        }
    }
}

#[test]
fn threads_that_queue_for_a_rust_mutex_are_told_where_it_is_held() {
    const PROGRAM: &str = "fn main() {
    let lock = std::sync::Mutex::new(());
    let work = || for _ in 0..10 {
        let held = lock.lock();
        std::thread::sleep(std::time::Duration::from_millis(20));
        drop(held);
        std::thread::sleep(std::time::Duration::from_millis(1));
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
}";
    let build = |scratch: Scratch| {
        scratch.write("main.rs", PROGRAM);
        compile_rust(&scratch, &["main.rs"]);
        scratch
    };
    as_a_user(build, |way| assert_reason(&reasons(way, "./main"), "lock-contention (", "main.rs:5: "));
}

#[test]
fn time_without_a_cpu_is_its_own_row() {
    as_a_user(built("gcc -O2 -g -pthread wall_time_loses_ready_time.c"), |way| {
        let said = way.scratch.sh(&format!("taskset -c 0 {} ./scoville --waits --spans ./a.out", way.before));
        let lengths = said.lines().take(3).map(|line| 1000.0 * line.trim_end_matches(" s").parse::<f64>().unwrap());
        let (true_ms, spans) = (lengths.sum::<f64>(), way.scratch.report(&["--spans", "--measure", "wall"]));
        let request = &spans.rows()[0];
        assert_points(100.0 * request["time_ms"].as_f64().unwrap() / true_ms, 100.0, &spans);
        assert_points(300.0 * request["mean_ms"].as_f64().unwrap() / true_ms, 100.0, &spans);
        assert!(request["count"] == 3 && request["p95_ms"] == request["max_ms"], "{spans}");
        let lines = elapsed(way.scratch, "--lines");
        assert!(
            lines.percent_in("[ready to run]") > 55.0 && lines.sum("percent", |row| !row["wait"].is_null()) < 5.0,
            "{lines}"
        );
    });
}

#[test]
fn an_attached_server_is_idle_between_its_requests() {
    const SERVER: &str = "import http.server, pathlib, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.3)
        self.send_error(404)
server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), Handler)
pathlib.Path('new').write_text(str(server.server_port)); pathlib.Path('new').rename('port')
server.serve_forever()
";
    let Some(python) = installed(PYTHON) else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("server.py", SERVER);
    let server = Background::start(scratch.command(python).arg("server.py").stderr(std::process::Stdio::null()));
    wait_until("it listens", || scratch.path("port").exists());
    scratch.sh(&format!(
        "./scoville attach {} & until [ -e profile.scov ]; do sleep 0.05; done; sleep 0.5
        curl -s --noproxy '*' 127.0.0.1:$(cat port); sleep 0.3; kill -TERM $!; wait",
        server.pid()
    ));
    let mine = elapsed(&scratch, "--mine");
    let request = 30_000.0 / mine.total("time_ms");
    assert_points(mine.percent_at("server.py", 4), request, &mine);
    assert_points(mine.percent_in("[idle]"), 100.0 - request, &mine);
}

#[test]
fn a_coroutines_span_has_its_awaits_and_the_work_that_it_hands_over() {
    let Some(python) = installed(PYTHON) else { return };
    as_a_user(copy, |way| {
        let of = |spans: &Report, name: &str, field| spans.sum(field, |row| row["span"] == name);
        way.record(&format!("--waits env PYTHONPATH=site {} await_span.py", python.display()));
        let (awaited, spans) =
            (way.scratch.report(&["--measure", "await", "--spans"]), elapsed(way.scratch, "--spans"));
        assert!(of(&awaited, "computes", "time_ms") == 0.0 && of(&spans, "awaits", "count") == 5.0, "{awaited}");
        for (report, name) in [(&awaited, "awaits"), (&spans, "awaits")] {
            assert_points(of(report, name, "time_ms") / 20.0, 25.0, report);
        }
        assert!(way.scratch.report(&["--measure", "await", "--stacks"]).percent_under(&["awaits", "sleep"]) > 10.0);
        let said = way.record(&format!("--spans env PYTHONPATH=site {} handing.py", python.display()));
        let spans = way.scratch.report(&["--spans"]);
        for (name, true_ms) in ["threaded", "executed"].into_iter().zip(said.lines()) {
            assert_points(
                of(&spans, name, "percent"),
                100.0 * true_ms.parse::<f64>().unwrap() / spans.total("time_ms"),
                &spans,
            );
        }
    });
}

#[test]
fn the_documented_middleware_gives_a_row_for_each_route() {
    let (Some(python), Some(_)) = (installed(PYTHON), on_path("ruby")) else { return };
    let scratch = copy(Scratch::with(&[]));
    // What the program itself prints includes the work of its client, which is outside any request.
    const TIMED: &str = "
inside = {}
def timed(app):
    async def call(scope, receive, send):
        start = time.thread_time()
        await app(scope, receive, send)
        inside[scope.get('path')] = inside.get(scope.get('path'), 0) + time.thread_time() - start
    return call
app.add_middleware(timed)
";
    let app = scratch
        .read("fastapi_endpoint.py")
        .replace("with TestClient", &format!("{}{TIMED}with TestClient", documented("python")));
    scratch.write("app.py", app + "for path, seconds in inside.items(): print('inside', path, seconds)");
    let said = scratch.sh(&format!("PYTHONPATH=site ./scoville --spans {} app.py", python.display()));
    let spans = scratch.report(&["--spans"]);
    let mut excess_ms = 0.0;
    for route in ["/items", "/sum"] {
        let true_s: f64 =
            said.lines().find_map(|line| line.strip_prefix(&format!("inside {route} "))?.parse().ok()).unwrap();
        let of = |field| spans.sum(field, |row| row["span"] == format!("GET {route}"));
        assert_points(of("percent"), 100_000.0 * true_s / spans.total("time_ms"), &spans);
        assert_eq!(of("count"), 40.0);
        excess_ms += of("time_ms") - 1e3 * true_s;
    }
    // A framework's stacks are dear to read, and that time must count only once.
    assert!(excess_ms < 0.03 * spans.total("time_ms"), "{excess_ms} ms too much in {spans}");
    let site = "run ->(env) { sleep 0.02 if env['PATH_INFO'] != '/'; [200, {}, []] }";
    let requests = "['/', '/users/1', '/users/22'].each { |path| 5.times { Rack::MockRequest.new(app).get(path) } }";
    scratch.write("config.ru", format!("{}{site}", documented("ruby")));
    scratch.write("app.rb", format!("require 'rack'\napp, = Rack::Builder.parse_file('config.ru')\n{requests}"));
    let scratch = with_gem(scratch);
    scratch.sh("./scoville ruby -I ruby/lib app.rb");
    let spans = elapsed(&scratch, "--spans");
    let users = &spans.rows()[0];
    assert!(spans.rows().len() == 2 && users["span"] == "GET /users/:id" && users["count"] == 10, "{spans}");
    assert!(users["time_ms"].as_f64() > Some(190.0) && users["mean_ms"].as_f64() > Some(20.0), "{spans}");
}

#[test]
fn a_process_has_its_last_title_and_its_rank_and_idle_helpers_make_no_reason() {
    let (Some(python), Some(_), Some(_)) = (installed(PYTHON), on_path("mpirun"), on_path("mpicc")) else { return };
    as_a_user(built("mpicc -O2 -g serial_rank_told_to_share_work.c"), |way| {
        way.record(&format!("{} process_title.py", python.display()));
        let processes = way.scratch.report(&["--processes"]);
        assert_eq!(processes.rows().iter().map(|row| &row["command"]).collect::<Vec<_>>(), ["worker", "master"]);
        let mut found = reasons(way, "mpirun -np 1 ./a.out");
        found.retain(|reason| !reason.contains("waiting ("));
        assert_eq!(found, [""; 0]);
        let processes = way.scratch.report(&["--processes"]);
        assert!(processes.rows()[0]["rank"] == 0 && processes.rows()[1]["rank"].is_null(), "{processes}");
    });
}

#[test]
fn the_timeline_names_waits_as_the_report_does_and_marks_the_critical_path() {
    let Some(_) = on_path("vips") else { return };
    let scratch = copy(Scratch::with(&[]));
    scratch.sh("sed -i 's/ scoville / .\\/scoville /; /^scoville/d' timeline_*.sh; sh timeline_*.sh; ./scoville timeline --svg t.svg");
    let timeline = Report::parse(scratch.sh("./scoville timeline --json").as_bytes()).0;
    assert!(timeline["waits"][0]["name"].as_str().is_some_and(|name| name.contains("vips")), "{}", timeline["waits"]);
    let on_path: f64 =
        timeline["threads"].as_array().unwrap().iter().map(|it| it["path_percent"].as_f64().unwrap()).sum();
    assert!((on_path - 100.0).abs() < 1.0 && scratch.read("t.svg").contains("critical path"), "{on_path}");
}

#[test]
fn the_stage_that_the_workers_of_libvips_wait_for_is_named() {
    let Some(_) = on_path("vips") else { return };
    let scratch = Scratch::with(&[]);
    scratch.sh("vips gaussnoise noise.png 8000 6000; vips copy noise.png noise.v");
    let way = Way { scratch: &scratch, has_perf: true, before: "VIPS_CONCURRENCY=2" };
    // A worker that lacks a CPU is not known to wait for another.
    go_on_alone();
    assert_reason(&reasons(&way, "vips thumbnail noise.png out.jpg 400"), "serial (", "`png_read_row`");
    assert_reason(&reasons(&way, "vips invert noise.v out.png"), "serial (", "`png_write_rows`");
    assert_eq!(reasons(&way, "vips gaussblur noise.v out.v 12 --precision float"), [""; 0]);
}

#[test]
fn a_tests_thread_has_its_whole_name_and_callers_split_a_wrapper() {
    const TESTS: &str = "#[inline(never)]
fn wrapper(steps: u64) -> u64 { (0..steps).map(std::hint::black_box).sum() }
mod slow_tests {
    #[test]
    fn one_with_a_long_name() { assert!(super::wrapper(900_000_000) > 0) }
    #[test]
    fn another_with_a_long_name() { assert!(super::wrapper(300_000_000) > 0) }
}";
    let scratch = Scratch::with(&[]);
    scratch.write("lib.rs", TESTS);
    compile_rust(&scratch, &["--test", "lib.rs"]);
    scratch.sh("./scoville ./lib --test-threads 2");
    let threads = scratch.report(&["--threads"]);
    let percent =
        |name: &str| threads.sum("percent", |row| row["thread"] == format!("slow_tests::{name}_with_a_long_name"));
    assert!(percent("one") > percent("another") && percent("another") > 10.0, "{threads}");
    let callers = scratch.report(&["--callers", "wrapper", "--mine"]);
    assert_points(callers.percent_at("lib.rs", 5), percent("one"), &callers);
    assert_points(callers.percent_at("lib.rs", 7), percent("another"), &callers);
}
