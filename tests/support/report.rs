//! The JSON of a report, and sums over its rows.

use super::host::BENT_SHARE;
use serde_json::Value;

/// Samples come at a fixed period, so they scatter less than the random draws that this counts on.
const STANDARD_ERRORS: f64 = 2.5;
/// No workload is exact: a program takes this many points to start and to end.
const LEAST_ROOM: f64 = 1.0;
/// A recording that needs more room than this is too short to test a share.
const MOST_ROOM: f64 = 6.0;

/// Checks a share, with room for the sampling noise of as many samples as the report has.
#[track_caller]
pub fn assert_near(found: f64, expected: f64, report: &Report) {
    let standard_error = (expected * (100.0 - expected) / report.total("samples")).sqrt();
    let room = LEAST_ROOM.max(STANDARD_ERRORS * standard_error);
    assert!(room <= MOST_ROOM, "too few samples to test a share of {expected}% in {report}");
    // Noise bends a share a little. One that is far off has a wrong name or a wrong line behind it.
    let kind = if (found - expected).abs() <= 3.0 * room { BENT_SHARE } else { "" };
    assert!((found - expected).abs() <= room, "{kind}expected {expected}% ± {room:.1}, found {found:.1}% in {report}");
}

pub struct Report(pub Value);

impl Report {
    #[track_caller]
    pub fn parse(json: &[u8]) -> Self {
        Self(serde_json::from_slice(json).unwrap_or_else(|error| panic!("{error} in {}", super::text(json))))
    }

    pub fn rows(&self) -> &[Value] {
        self.0["rows"].as_array().unwrap()
    }

    pub fn total(&self, field: &str) -> f64 {
        self.0["total"][field].as_f64().unwrap()
    }

    /// Leaves out `mostly-idle` and `cpu-starved`, which any program earns on a busy enough machine.
    pub fn codes(&self) -> Vec<&str> {
        let codes = self.0["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap());
        codes.filter(|code| !["mostly-idle", "cpu-starved"].contains(code)).collect()
    }

    #[track_caller]
    pub fn finding(&self, code: &str) -> &Value {
        let findings = self.0["findings"].as_array().unwrap();
        findings.iter().find(|finding| finding["code"] == code).unwrap_or_else(|| panic!("no {code} in {self}"))
    }

    pub fn sum(&self, field: &str, is_wanted: impl Fn(&Value) -> bool) -> f64 {
        self.rows().iter().filter(|row| is_wanted(row)).map(|row| row[field].as_f64().unwrap()).sum()
    }

    pub fn percent_in(&self, function: &str) -> f64 {
        self.sum("percent", |row| row["function"] == function)
    }

    /// For `--procedures`: with its callees. A workload's calls to the clock take 1%, or 5% on a busy host.
    pub fn total_in(&self, function: &str) -> f64 {
        self.sum("total_percent", |row| row["function"] == function)
    }

    pub fn percent_at(&self, file: &str, line: u64) -> f64 {
        self.sum("percent", |row| Self::is_at(row, file, line))
    }

    /// The bytes of the rows at this line, or for `--stacks` of those that pass through it.
    pub fn bytes_at(&self, file: &str, line: u64) -> f64 {
        self.sum("bytes", |row| match row["frames"].as_array() {
            Some(frames) => frames.iter().any(|frame| Self::is_at(frame, file, line)),
            None => Self::is_at(row, file, line),
        })
    }

    pub fn is_at(site: &Value, file: &str, line: u64) -> bool {
        site["line"] == line && site["file"].as_str().is_some_and(|path| path.ends_with(file))
    }

    /// For `--stacks`: the functions of a row, outermost first.
    pub fn functions(row: &Value) -> Vec<&str> {
        row["frames"].as_array().unwrap().iter().map(|frame| frame["function"].as_str().unwrap()).collect()
    }

    /// For `--stacks`: whether a row passes through these functions in order, with or without others between.
    pub fn passes(row: &Value, path: &[&str]) -> bool {
        let mut functions = Self::functions(row).into_iter();
        path.iter().all(|wanted| functions.any(|function| function == *wanted))
    }

    /// For `--stacks`: the share in complete stacks that pass through these functions.
    pub fn percent_under(&self, path: &[&str]) -> f64 {
        self.sum("percent", |row| row["complete"] == true && Self::passes(row, path))
    }

    /// For `--stacks`: the share in stacks that pass through this line.
    pub fn percent_through(&self, file: &str, line: u64) -> f64 {
        self.sum("percent", |row| row["frames"].as_array().unwrap().iter().any(|frame| Self::is_at(frame, file, line)))
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(out, "{} {}", self.0["total"], self.0["findings"])?;
        for row in self.rows().iter().take(12) {
            let stack = if row["frames"].is_array() { Self::functions(row).join(" > ") } else { String::new() };
            writeln!(
                out,
                "{} {}:{} {} {} {stack:.900}",
                row["percent"], row["file"], row["line"], row["function"], row["callee"]
            )?;
        }
        Ok(())
    }
}
