//! Each view of the HTML report has the rows of `report --json`, in Chromium and in Firefox.

use crate::support::readers::read_with;
use crate::support::{Report, Scratch, installed};
use serde_json::Value;

/// The page rounds to a tenth, and counts a wait at the edge of a range by whole steps.
const ROOM: f64 = 0.3;

const SCRIPT: &str = "import json, threading, time
def encode(rows):
    return json.dumps(rows, indent=1)
def descend(depth):
    return descend(depth - 1) if depth else sum(range(20000))
def work(step):
    while time.thread_time() < 0.5:
        step()
    time.sleep(0.2)
rows = [{'key': [number] * 9} for number in range(300)]
worker = threading.Thread(target=work, args=[lambda: descend(4)], name='worker')
worker.start()
work(lambda: encode(rows))
worker.join()
";

fn cells(rows: &Value) -> Vec<Vec<&str>> {
    let row = |row| Value::as_array(row).unwrap().iter().map(|cell| cell.as_str().unwrap()).collect();
    rows.as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_share(cell: &str, expected: f64, what: &dyn std::fmt::Debug) {
    let shown = if cell.is_empty() { 0.0 } else { cell.trim_end_matches('%').parse().unwrap() };
    assert!(f64::abs(shown - expected) <= ROOM, "the page has {shown}% and the report {expected}% for {what:?}");
}

fn place(row: &Value) -> String {
    match (row["file"].as_str(), &row["line"]) {
        (Some(path), line) => format!("{}:{line}", path.rsplit('/').next().unwrap()),
        _ => row["module"].as_str().unwrap_or_default().to_owned(),
    }
}

fn compare(seen: &Value, is_focused: bool, report: &dyn Fn(&str) -> Report) {
    for (view, option) in [("mine", "--mine"), ("lines", "--lines")] {
        let (rows, report) = (cells(&seen[view]), report(option));
        assert!(!rows.is_empty(), "{view}");
        for row in &rows {
            let same = report.rows().iter().find(|one| one["function"] == row[2] && place(one) == row[3]);
            let same = same.unwrap_or_else(|| panic!("no {row:?} in {report}"));
            assert_share(row[0], same["percent"].as_f64().unwrap(), row);
            let callee = same["callee"].as_str().filter(|_| same["percent"].as_f64() > Some(20.0));
            assert!(callee.is_none_or(|callee| row[4].contains(&format!("→{callee}"))), "{row:?} against {same}");
        }
    }
    let phases = report("--phases");
    assert!(!cells(&seen["phases"]).is_empty());
    for row in cells(&seen["phases"]) {
        assert_share(row[0], phases.sum("percent", |one| one["phase"] == row[2]), &row);
    }
    let functions = report("--procedures");
    let up = cells(&seen["up"]);
    for row in up.iter().filter(|row| !row[2].starts_with("[missing")) {
        let same = || functions.rows().iter().filter(|one| one["function"] == row[2]);
        if same().count() == 1 {
            assert_share(row[0], functions.percent_in(row[2]), row);
            assert_share(row[1], functions.total_in(row[2]), row);
        }
    }
    assert!(up.iter().any(|row| row[2] == "work"), "{up:?}");

    let stacks = report("--stacks");
    // With a focus, the page's tree begins there.
    let is_root = |names: Vec<&str>, name: String| if is_focused { name == "work" } else { names[0] == name };
    let from_root = |name: &str| stacks.sum("percent", |row| is_root(Report::functions(row), name.to_owned()));
    let down = cells(&seen["down"]);
    let name = |row: &[&str]| row[3].trim_start_matches(['▾', '▸']).trim_end_matches("inlined").to_owned();
    // Two modules have one name.
    for row in down.iter().filter(|row| down.iter().filter(|other| name(other) == name(row)).count() == 1) {
        assert_share(row[0], from_root(&name(row)), row);
    }
    let bars = cells(&seen["flame"]);
    let shares = bars.iter().filter_map(|bar| bar[0].strip_prefix("work, ")?.split(['(', '%']).nth(1));
    let in_bars: f64 = shares.map(|share| share.parse::<f64>().unwrap()).sum();
    assert_share(&format!("{in_bars}%"), functions.total_in("work"), &"the bars of `work`");

    let (line, mine) = (&cells(&seen["source"])[0], report("--mine"));
    let charged = |number: u64| mine.percent_at("job.py", number);
    let hottest = (1..15).map(charged).fold(0.0, f64::max);
    let number = line[3].parse().unwrap();
    // Nearly all of `work` is under its call of `step`.
    assert!(if is_focused { number == 8 } else { charged(number) + ROOM >= hottest }, "{line:?} in {mine}");
    assert_share(line[1], stacks.percent_through("job.py", number), line);
}

#[test]
fn every_view_has_the_reports_rows_under_each_filter() {
    let Some(python) = installed("python-3.12/bin/python") else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("job.py", SCRIPT);
    scratch.sh(&format!(
        "./scoville --waits --heap {} job.py; ./scoville export --format html -o job.html",
        python.display()
    ));
    let filters: [(&str, &[&str]); 6] = [
        ("", &["--measure", "elapsed"]),
        ("measure=cpu&focus=work", &["--focus", "work"]),
        ("thread=1", &["--thread", "worker"]),
        ("measure=cpu&from=0.3&to=0.8", &[]),
        ("measure=wait", &["--measure", "wait"]),
        ("measure=alloc&thread=1", &["--measure", "alloc", "--thread", "worker"]),
    ];
    for browser in ["chromium", "firefox"] {
        let arguments: Vec<&str> =
            [browser, "job.html"].into_iter().chain(filters.map(|(address, _)| address)).collect();
        let Some(seen) = read_with("rows.cjs", &scratch, &arguments) else { return };
        let seen: Vec<Value> = serde_json::from_str(&seen).unwrap();
        assert_eq!(seen.len(), filters.len());
        for (seen, (address, options)) in seen.iter().zip(filters) {
            println!("{browser}, #{address}");
            let range = ["--from", seen["from"].as_str().unwrap(), "--to", seen["to"].as_str().unwrap()];
            let range = if address.contains("from") { &range[..] } else { &[] };
            compare(seen, address.contains("focus"), &|view| scratch.report(&[&[view], options, range].concat()));
        }
    }
}
