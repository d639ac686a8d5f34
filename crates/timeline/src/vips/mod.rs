//! Reads the `vips-profile.txt` that libvips writes, keeping all that is sound in a damaged one.

mod pairing;

use crate::{Basis, Curve, Interval, Kind, Lane, Timeline, nesting};
use scoville_profile::{Finding, Numbered, text};
use scoville_source_text::decode;
use std::io::{self, Read};

/// Microseconds or bytes: any more would overflow when added up.
const LARGEST_NUMBER: i64 = 1 << 50;
/// Further faults of one kind are only counted.
const FAULTS_NAMED: usize = 5;
const RECORD_AGAIN: &str = "Run the program again with VIPS_PROFILE=1.";

fn content(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii();
    if line.starts_with(b"#") { &[] } else { line }
}

/// Whether a file that begins with these bytes looks like libvips's.
pub fn is_profile(start: &[u8]) -> bool {
    decode(start).lines().any(|line| content(line.as_bytes()).starts_with(b"thread:"))
}

/// Whole words decide, so that `network` is not work and `wait for worker` is a wait.
fn kind_of(name: &str) -> Kind {
    let kind = |word| match word {
        "work" => Some(Kind::Work),
        "wait" => Some(Kind::Wait),
        _ => None,
    };
    name.split(|c: char| !c.is_ascii_alphabetic()).find_map(kind).unwrap_or(Kind::Plain)
}

fn number(word: &[u8]) -> Option<i64> {
    str::from_utf8(word).ok()?.parse().ok().filter(|number| (-LARGEST_NUMBER..LARGEST_NUMBER).contains(number))
}

struct Gate {
    line: usize,
    title: String,
    /// Starts, then stops or byte counts; newest first.
    lists: [Vec<i64>; 2],
    filling: Option<usize>,
    /// With a number missing from the middle, the rest cannot be matched.
    is_spoiled: bool,
}

#[derive(Default)]
struct Reader {
    names: Numbered<String>,
    lanes: Vec<Lane>,
    gate: Option<Gate>,
    has_main: bool,
    /// libvips ends every number with a space, but an editor may have stripped the last of each line.
    keeps_spaces: bool,
    faults: Vec<(&'static str, String)>,
}

pub fn read(mut input: impl Read, title: &str) -> io::Result<Timeline> {
    let (mut reader, mut bytes) = (Reader::default(), Vec::new());
    input.read_to_end(&mut bytes)?;
    let text = decode(&bytes);
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    for (line, number) in text.split_inclusive(ending).zip(1..) {
        reader.take(line.as_bytes(), number);
    }
    Ok(reader.finish(title))
}

impl Reader {
    fn fault(&mut self, code: &'static str, line: usize, message: &str) {
        self.faults.push((code, format!("Line {line}: {message}")));
    }

    fn take(&mut self, raw: &[u8], at: usize) {
        let line = content(raw);
        if let Some(name) = line.strip_prefix(b"thread:") {
            self.close_gate();
            self.open_thread(&text::from_bytes(name.trim_ascii()));
        } else if let Some(title) = line.strip_prefix(b"gate:").filter(|_| !self.lanes.is_empty()) {
            self.close_gate();
            let title = text::from_bytes(title.trim_ascii());
            self.gate = Some(Gate { line: at, title, lists: Default::default(), filling: None, is_spoiled: false });
        } else if !line.is_empty() && self.fill_gate(raw, line, at).is_none() {
            let shown: String = text::from_bytes(line).chars().take(40).collect();
            self.fault("unreadable-line", at, &format!("`{shown}` is not what libvips writes there, and is left out."));
        }
    }

    fn open_thread(&mut self, title: &str) {
        let name = title.rsplit_once(" (").map_or(title, |(name, _pointer)| name);
        self.has_main |= name == "main";
        self.lanes.push(Lane {
            name: format!("{name} {}", self.lanes.len()),
            process: "libvips".to_owned(),
            pid: 1,
            tid: self.lanes.len() as u64 + 1,
            start: 0,
            end: 0,
            basis: Basis::Spans,
            states: Vec::new(),
            spans: Vec::new(),
            critical: Vec::new(),
            memory: Vec::new(),
        });
    }

    /// `None` for a line that has no place in a gate.
    fn fill_gate(&mut self, raw: &[u8], line: &[u8], at: usize) -> Option<()> {
        let gate = self.gate.as_mut()?;
        if let Some(list) = [&b"start:"[..], b"stop:"].iter().position(|heading| *heading == line) {
            // A second list of the same kind belongs to a gate whose own line is lost.
            if gate.filling >= Some(list) {
                self.close_gate();
                return None;
            }
            gate.filling = Some(list);
            return Some(());
        }
        let (holds_sizes, list) = (gate.title == "memory" && gate.filling == Some(1), &mut gate.lists[gate.filling?]);
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let numbers = words.map(|word| number(word).filter(|&number| holds_sizes || number >= 0));
        let Some(numbers) = numbers.collect::<Option<Vec<i64>>>() else {
            gate.is_spoiled |= line.iter().any(u8::is_ascii_digit);
            return None;
        };
        list.extend(numbers);
        if self.keeps_spaces && raw.last().is_some_and(u8::is_ascii_digit) {
            list.pop();
            self.fault("incomplete-profile", at, "the file ends inside a number, which is left out.");
        }
        self.keeps_spaces = raw.ends_with(b" \n") || raw.ends_with(b" \r\n");
        Some(())
    }

    fn close_gate(&mut self) {
        let (Some(gate), Some(lane)) = (self.gate.take(), self.lanes.last_mut()) else { return };
        let Gate { line, title, lists: [mut starts, mut stops], is_spoiled, .. } = gate;
        let what = format!("gate `{title}` of {}", lane.name);
        let nanoseconds = |time: i64| time as u64 * 1000;
        if is_spoiled {
            return self.fault(
                "unreadable-line",
                line,
                &format!("{what} is left out, since part of it is unreadable."),
            );
        }
        if title == "memory" {
            // Both lists begin with the newest, so one that is cut still lines up from its beginning.
            lane.memory.extend(starts.iter().zip(&stops).rev().map(|(&time, &bytes)| (nanoseconds(time), bytes)));
            if starts.len() != stops.len() {
                let (times, sizes) = (starts.len(), stops.len());
                let message = format!("{what} has {times} times for {sizes} sizes, so memory figures are incomplete.");
                self.fault("incomplete-profile", line, &message);
            }
            return;
        }
        let kind = kind_of(title.split_once(": ").map_or(&*title, |(_location, name)| name));
        let name = self.names.id(title.replacen(": ", "::", 1));
        starts.sort_unstable();
        stops.sort_unstable();
        let left = pairing::pair(&starts, &stops, |start, stop| {
            lane.spans.push(Interval { start: nanoseconds(start), end: nanoseconds(stop), name, kind })
        });
        if starts.is_empty() && stops.is_empty() {
            self.fault("incomplete-profile", line, &format!("{what} has no times."));
        }
        for (count, of, lack) in
            [(left.starts, starts.len(), "starts have no stop"), (left.stops, stops.len(), "stops have no start")]
        {
            if count > 0 {
                self.fault("unfinished-gate", line, &format!("in {what}, {count} of {of} {lack}, and are left out."));
            }
        }
    }

    fn finish(mut self, title: &str) -> Timeline {
        self.close_gate();
        let starts =
            |lane: &Lane| lane.spans.iter().map(|span| span.start).chain(lane.memory.iter().map(|event| event.0)).min();
        let origin = self.lanes.iter().filter_map(starts).min().unwrap_or(0);
        for lane in &mut self.lanes {
            lane.spans.iter_mut().for_each(|span| (span.start, span.end) = (span.start - origin, span.end - origin));
            lane.memory.iter_mut().for_each(|(time, _)| *time -= origin);
            lane.memory.sort_by_key(|&(time, _)| time);
            nesting::sort(&mut lane.spans);
            lane.states = nesting::states(&lane.spans);
            lane.start = starts(lane).unwrap_or(0);
            let ends = lane.spans.iter().map(|span| span.end).chain(lane.memory.last().map(|event| event.0));
            lane.end = ends.max().unwrap_or(0);
        }
        let events = self.lanes.iter().map(|lane| (lane.spans.len() + lane.memory.len()) as u64).sum();
        Timeline {
            title: title.to_owned(),
            events,
            end: self.lanes.iter().map(|lane| lane.end).max().unwrap_or(0),
            findings: self.findings(events),
            curves: Vec::from_iter(Curve::counted_by(&self.lanes)),
            names: self.names.items,
            lanes: self.lanes,
            sampled_work: Vec::new(),
        }
    }

    fn findings(&self, events: u64) -> Vec<Finding> {
        let mut findings = Vec::new();
        for code in ["incomplete-profile", "unreadable-line", "unfinished-gate"] {
            let mut faults = self.faults.iter().filter(|fault| fault.0 == code);
            findings.extend(faults.by_ref().take(FAULTS_NAMED).map(|(_, message)| Finding::new(code, message)));
            let more = faults.count();
            findings.extend((more > 0).then(|| Finding::new(code, format!("{more} more faults of this kind follow."))));
        }
        if events == 0 {
            findings.push(Finding::new("no-events", "The profile holds no complete event.").with_fix(RECORD_AGAIN));
        } else if !self.has_main {
            let message = "There is no `main` thread, so other threads may be missing too. \
                           libvips overwrites its profile when a thread ends after shutdown.";
            let fix = "Run the program again. It is a race, so that can take several tries.";
            findings.push(Finding::new("main-thread-missing", message).with_fix(fix));
        }
        findings
    }
}
