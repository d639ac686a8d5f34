//! Lays the summary out for a terminal.

use super::beside::Beside;
use super::rows::Rows;
use super::{busiest, costs, findings, findings_of_elapsed, leading, lines, of_cpu, outside};
use crate::text::{FAINT, HEADING, paint};
use crate::{Cause, MeasureName, Query, QueryError, Row, Selection, Stacks, Table, View, fit, processes, table};
use scoville_profile::text::printable;
use scoville_profile::{Label, Profile};

/// Two of a screen's 30 are left for what was said before the program ran.
const MOST_LINES: usize = 28;
const FEWEST_ROW_LINES: usize = 8;
/// A smaller row is listed only if it is its table's first.
const LEAST_PERCENT: f64 = 1.0;
const MOST_REASONS: usize = 3;
const LEAST_REASON: f64 = 0.1;

pub struct Screen<'a> {
    pub columns: usize,
    /// The reader's.
    pub folder: &'a str,
    /// The profile's path, if it was saved.
    pub saved: Option<&'a str>,
    /// Whether commands find it without being told.
    pub is_default_path: bool,
    /// How many of the user's own lines were asked for. They may then take more than one screen.
    pub own_rows: Option<usize>,
}

struct Section<'t, 'p> {
    title: &'static str,
    table: &'t Table<'p>,
    cpu: Option<&'t Beside<'p>>,
    rows: Vec<&'t Row<'p>>,
}

/// A table, with the CPU time of its rows if it is of elapsed time.
type Paired<'p> = (Table<'p>, Option<Beside<'p>>);

impl<'t, 'p> Section<'t, 'p> {
    fn new(title: &'static str, (table, cpu): &'t Paired<'p>, most: usize, is_wanted: impl Fn(&Row) -> bool) -> Self {
        let is_large = |row| cpu.as_ref().is_some_and(|cpu| cpu.is_notable(row));
        let is_listed = |row: &&'t Row<'p>| {
            is_wanted(row) && (table.total.percent(row.amount.weight) >= LEAST_PERCENT || is_large(row))
        };
        Self { title, table, cpu: cpu.as_ref(), rows: table.rows.iter().filter(is_listed).take(most).collect() }
    }

    fn height(&self) -> usize {
        self.rows.len() + usize::from(!self.rows.is_empty())
    }
}

fn paired<'p>(profile: &'p Profile, query: &Query, view: View) -> Result<Paired<'p>, QueryError> {
    let table_of = |query: &Query| {
        let mut table = table(profile, &Query { view, limit: None, ..query.clone() })?;
        table.rows = if view == View::Mine { lines::unite(table.rows) } else { table.rows };
        Ok::<_, QueryError>(table)
    };
    let mut first = table_of(query)?;
    if first.measure.name != MeasureName::Elapsed {
        return Ok((first, None));
    }
    let cpu = table_of(&of_cpu(query))?;
    let beside = Beside::new(&mut first, &cpu);
    first.findings = findings_of_elapsed(first.findings, cpu.findings);
    Ok((first, Some(beside)))
}

impl Screen<'_> {
    /// `causes` have the largest first.
    pub fn summary(&self, profile: &Profile, query: &Query, causes: &[Cause]) -> Result<String, QueryError> {
        let (asked, query) = (query, &leading(profile, query));
        let (own_lines, regions, processes) = (
            paired(profile, query, View::Mine)?,
            paired(profile, query, View::Regions)?,
            paired(profile, query, View::Processes)?,
        );
        let (mine, by_process) = (&own_lines.0, &processes.0);
        let is_elapsed = mine.measure.name == MeasureName::Elapsed;
        let has_own_code = mine.rows.iter().any(|row| row.is_own);
        let is_no_work = |row: &Row| {
            has_own_code && [Label::Idle, Label::Ready].iter().any(|label| row.site.function == Some(label.name()))
        };
        let mut own = Section::new("your own lines", &own_lines, 8, |row| row.is_own);
        if let Some(listed) = self.own_rows.or(own.rows.is_empty().then_some(1)) {
            own.rows = mine.rows.iter().filter(|row| row.is_own).take(listed).collect();
        }
        // Only a pool's row has a callee without being the user's.
        let title = if has_own_code { "under none of your lines" } else { "pools" };
        let unowned = Section::new(title, &own_lines, if has_own_code { 3 } else { 8 }, |row| {
            !row.is_own
                && (row.main_callee().is_some() || (is_no_work(row) && mine.total.percent(row.amount.weight) >= 5.0))
        });
        let own_percent: f64 =
            own.rows.iter().chain(&unowned.rows).map(|row| mine.total.percent(row.amount.weight)).sum();
        let mut busiest = Section::new("processes", &processes, 5, |_| true);
        let first_percent = busiest.rows.first().map_or(0.0, |row| by_process.total.percent(row.amount.weight));
        let has_several = scoville_profile::held::processes(profile).iter().any(|&process| process != 0);
        if !has_several || (first_percent > 90.0 && own_percent > 20.0) {
            busiest.rows.clear();
        }
        let title =
            if !has_own_code { "hottest functions (none is your own code)" } else { "hottest places elsewhere" };
        let elsewhere = Section::new(title, &regions, if !has_own_code { 6 } else { 4 }, |row| {
            let is_a_listed_wait = has_own_code && is_elapsed && row.waited_for.is_some();
            !(row.is_own || is_no_work(row) || is_a_listed_wait)
        });

        let head = self.head(mine, query);
        let next = self.next_steps(mine, has_own_code, !busiest.rows.is_empty(), causes);
        let mut room = MOST_LINES.saturating_sub(head.len() + next.len() + 2 + FEWEST_ROW_LINES);
        let (mut notes, mut findings): (Vec<String>, Vec<_>) = (Vec::new(), mine.findings.iter().collect());
        // Without own code, the title of the rows says it.
        let stacks = Stacks::new(profile, query)?;
        let has_much_cpu = own_lines.1.as_ref().is_none_or(|cpu| cpu.total > mine.total.amount.weight / 4);
        let outside = |query| Selection::new(profile, query).map(|selection| outside::sentence(&stacks, &selection));
        if has_own_code && let Some(text) = outside(query)?.or(outside(asked)?.filter(|_| has_much_cpu)) {
            notes = fit::paragraph(&printable(&text), self.columns, "  ");
            room = room.saturating_sub(notes.len());
        }
        let reasons = causes.iter().filter(|cause| cause.share >= LEAST_REASON).take(MOST_REASONS);
        let of_a_process = busiest::sentence(by_process).filter(|_| !has_own_code && query.filter.is_empty());
        for (text, said) in reasons.map(|it| (it.sentence(), it.finding)).chain(of_a_process.map(|it| (it, None))) {
            let lines = fit::paragraph(&printable(&text), self.columns, "  ");
            if lines.len() + 2 <= room {
                room -= lines.len();
                notes.extend(lines);
                findings.retain(|finding| Some(&*finding.code) != said);
            }
        }
        let findings = findings::lines(profile, &findings, self.columns, room);
        let row_lines = FEWEST_ROW_LINES + room.saturating_sub(findings.len());
        notes.extend(findings);

        let mut sections = [own, unowned, busiest, elsewhere];
        while self.own_rows.is_none() && sections.iter().map(Section::height).sum::<usize>() > row_lines {
            // The user's own lines keep twice as many rows as the other tables.
            let longest =
                (0..sections.len()).max_by_key(|&index| sections[index].rows.len() * if index == 0 { 1 } else { 2 });
            sections[longest.unwrap_or(0)].rows.pop();
        }
        let (rows, mut lines) = (self.rows(), head);
        let has_cpu = sections
            .iter()
            .any(|section| !section.rows.is_empty() && section.cpu.is_some_and(|cpu| cpu.differs(section.table)));
        for Section { title, table, cpu, rows: listed } in sections.iter().filter(|section| !section.rows.is_empty()) {
            lines.push(rows.heading(table, has_cpu, title));
            lines.extend(listed.iter().map(|row| rows.row(table, row, cpu.filter(|_| has_cpu).map(|cpu| cpu.of(row)))));
        }
        for part in [notes, next].into_iter().filter(|part| !part.is_empty()) {
            lines.push(String::new());
            lines.extend(part);
        }
        Ok(lines.join("\n") + "\n")
    }

    fn rows(&self) -> Rows<'_> {
        Rows { folder: self.folder, columns: self.columns }
    }

    fn head(&self, table: &Table, query: &Query) -> Vec<String> {
        let wrapped = |text: &str| fit::paragraph(text, self.columns, "  ");
        let mut lines: Vec<String> = wrapped(&costs(table.profile)).iter().map(|line| paint(HEADING, line)).collect();
        if ![MeasureName::Cpu, MeasureName::Elapsed].contains(&table.measure.name) || !query.filter.is_empty() {
            let (amount, what) = (table.measure.amount(table.total.amount.weight), table.measure.describe());
            let narrowed = if query.filter.is_empty() { "" } else { " that is left after narrowing" };
            lines.extend(wrapped(&format!("The rows share the {amount} {what}{narrowed}.")));
        }
        lines
    }

    fn next_steps(&self, table: &Table, has_own_lines: bool, has_processes: bool, causes: &[Cause]) -> Vec<String> {
        let Some(saved) = self.saved else { return Vec::new() };
        let saved = printable(&self.rows().path(saved)).into_owned();
        let (meta, quoted) = (&table.profile.meta, processes::quoted(&saved));
        let file = match fit::width(&quoted) + 48 <= self.columns {
            _ if self.is_default_path => String::new(),
            true => format!(" {quoted}"),
            false => " FILE".to_owned(),
        };
        let view = if has_processes {
            "--processes"
        } else if has_own_lines {
            "--mine"
        } else {
            "--procedures"
        };
        let measure = match &table.measure.name {
            MeasureName::Cpu | MeasureName::Elapsed if meta.has_heap => " --measure peak".to_owned(),
            MeasureName::Cpu | MeasureName::Elapsed if meta.has_waits => " --measure wait".to_owned(),
            MeasureName::Cpu | MeasureName::Elapsed
                if let Some(event) = table.profile.events.first()
                    && !meta.is_imported() =>
            {
                format!(" --measure {}", processes::quoted(&format!("event:{}", event.name)))
            }
            MeasureName::Cpu => String::new(),
            name => format!(" --measure {name}"),
        };
        let has_source = table.rows.iter().any(|row| row.is_own && row.site.text.is_some());
        let commands = [
            Some(format!("scoville report{file} {view}{measure}")),
            match causes.iter().any(|cause| !cause.instructions.is_empty()) {
                true => Some(format!("scoville explain{file}")),
                false => has_source.then(|| format!("scoville annotate{file}")),
            },
            Some(format!("scoville export{file} --format html -o report.html")),
        ];
        let first = format!("Saved {}. Next:", fit::path(&saved, self.columns.saturating_sub(13)));
        let commands = commands.into_iter().flatten().filter(|command| fit::width(command) + 2 <= self.columns);
        [paint(FAINT, &first)].into_iter().chain(commands.map(|command| format!("  {command}"))).collect()
    }
}
