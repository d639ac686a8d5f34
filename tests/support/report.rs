//! The JSON of a report, and sums over its rows.

use serde_json::Value;

/// The room that a share is given for sampling noise, in points.
const TOLERANCE: f64 = 4.0;
/// Time that a virtual machine's host takes bunches the samples, so it adds its own share, up to this.
const MOST_FOR_THE_HOST: f64 = 8.0;

#[track_caller]
pub fn assert_near(found: f64, expected: f64, report: &Report) {
    let room = TOLERANCE + report.1.min(MOST_FOR_THE_HOST);
    assert!((found - expected).abs() <= room, "expected {expected}% ± {room:.1}, found {found:.1}% in {report}");
}

/// The JSON, and the time that the host took during the recording, as a percentage of the profile's.
pub struct Report(pub Value, f64);

impl Report {
    #[track_caller]
    pub fn parse(json: &[u8]) -> Self {
        Self(serde_json::from_slice(json).unwrap_or_else(|error| panic!("{error} in {}", super::text(json))), 0.0)
    }

    pub fn recorded_while_host_took(self, stolen_ms: u64) -> Self {
        let share =
            self.0["total"]["time_ms"].as_f64().map_or(0.0, |time_ms| 100.0 * stolen_ms as f64 / time_ms.max(1.0));
        Self(self.0, share)
    }

    pub fn rows(&self) -> &[Value] {
        self.0["rows"].as_array().unwrap()
    }

    pub fn total(&self, field: &str) -> f64 {
        self.0["total"][field].as_f64().unwrap()
    }

    /// Leaves out `mostly-idle`, which any program earns on a busy enough machine.
    pub fn codes(&self) -> Vec<&str> {
        let codes = self.0["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap());
        codes.filter(|code| *code != "mostly-idle").collect()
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
