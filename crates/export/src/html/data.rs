//! All that the page is given, beside its rows. A number that is named for a table indexes it, and -1 is none.
//!
//! `page/data.d.ts` is generated from these types: a test compares it, and rewrites it when it is out of date.

use serde::Serialize;

macro_rules! shapes {
    ($($(#[$about:meta])* struct $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {
        $(
            $(#[$about])*
            #[derive(Default, Serialize)]
            #[cfg_attr(test, derive(ts_rs::TS))]
            #[serde(rename_all = "camelCase")]
            pub struct $name { $($(#[$note])* pub $field: $type,)* }
        )*

        #[cfg(test)]
        fn declarations(config: &ts_rs::Config) -> Vec<String> {
            vec![$(<$name as ts_rs::TS>::decl(config),)*]
        }
    };
}

shapes! {
    struct Data {
        title: String,
        about: String,
        costs: String,
        opening: Start,
        measures: Vec<Measure>,
        ranks: Option<Ranks>,
        functions: Vec<ProgramFunction>,
        files: Vec<SourceFile>,
        places: Vec<Place>,
        nodes: Nodes,
        stacks: Stacks,
        callees: Vec<Name>,
        phases: Vec<String>,
        waits: Vec<Wait>,
        listings: Vec<Listing>,
        /// By thread, its process.
        processes: Vec<u32>,
        commands: Vec<Command>,
        timeline: Timeline,
        /// How many of the timeline's columns make one bucket of the rows.
        bucket_columns: u32,
    }

    struct Start {
        view: &'static str,
        measure: String,
        /// For one thread, which may have no part in the elapsed time.
        measure_of_a_thread: String,
        assembly: bool,
        generated: bool,
    }

    struct Measure {
        name: String,
        says: String,
        /// `time`, `bytes` or `count`.
        unit: &'static str,
        kinds: Vec<u32>,
        /// The kinds of a gain and of a release, from which the peak within a range is worked out.
        changes: Option<[u32; 2]>,
        has_waits: bool,
        findings: Vec<Finding>,
        causes: Vec<Cause>,
    }

    struct Finding {
        code: String,
        message: String,
        fix: Option<String>,
    }

    struct Cause {
        code: &'static str,
        /// Of the whole run, from 0 to 1.
        share: f64,
        evidence: String,
        fix: String,
        function: Option<Name>,
        file: Option<usize>,
        line: Option<u32>,
    }

    struct Name {
        whole: String,
        /// These two are what is shown. Where room is short, the scope goes first.
        scope: String,
        own: String,
    }

    struct ProgramFunction {
        name: Name,
        language: String,
        colour: &'static str,
        module: String,
        /// Whether it only marks where work changed hands.
        is_handover: bool,
    }

    struct Place {
        function: u32,
        file: Option<u32>,
        line: Option<u32>,
        own: bool,
        inlined: bool,
    }

    struct SourceFile {
        path: String,
        score_name: String,
        lines: Vec<SourceLine>,
    }

    struct SourceLine {
        number: u32,
        text: String,
        loop_end: Option<u32>,
        score: Option<u32>,
        generated: Option<String>,
    }

    struct Nodes {
        /// The tree of calls, depth first. Each size counts a node and all below it, which follow it.
        size: Vec<u32>,
        place: Vec<u32>,
    }

    struct Stacks {
        node: Vec<u32>,
        /// The node that `--mine` charges.
        mine: Vec<u32>,
        callee: Vec<i64>,
        phase: Vec<u32>,
        wait: Vec<i64>,
        /// For `--mine`, a child process's time is a wait for it.
        wait_of_mine: Vec<i64>,
        /// 1 for work on other threads, and 2 for work in other processes.
        elsewhere: Vec<u8>,
        /// It counts through all listings.
        instruction: Vec<i64>,
    }

    struct Wait {
        kind: Option<String>,
        target: Option<String>,
    }

    struct Listing {
        function: u32,
        /// How many instructions the listings before it have.
        first: usize,
        instructions: Vec<Instruction>,
        loops: Vec<Vec<usize>>,
    }

    struct Instruction {
        address: String,
        text: String,
        file: Option<u32>,
        line: Option<u32>,
        target: Option<usize>,
    }

    struct Command {
        gist: String,
        whole: Option<String>,
    }

    struct Ranks {
        verdict: String,
        ranks: Vec<Rank>,
    }

    struct Rank {
        number: u32,
        host: String,
        total: String,
        in_mpi: String,
        over_mean_percent: f64,
    }

    struct Timeline {
        end: u64,
        columns: usize,
        column_ns: u64,
        names: Vec<String>,
        threads: Vec<Thread>,
        lanes: Vec<Lane>,
        curves: Vec<Curve>,
    }

    struct Thread {
        name: String,
        alive_ns: u64,
        work_percent: f64,
        ready_percent: Option<f64>,
        wait_percent: Option<f64>,
        unknown_percent: f64,
        path_percent: Option<f64>,
        bytes: i64,
        peak_bytes: i64,
    }

    struct Lane {
        thread: usize,
        start: f64,
        end: f64,
        /// Three percentages for each column: work, ready and wait.
        shares: Vec<u8>,
        /// For each column, the percentage in which it was on the critical path. It is empty if that is never.
        critical: Vec<u8>,
        /// Each block is its start and end in columns, its name, its kind, and how many spans it stands for.
        waits: Vec<(f64, f64, u32, u8, u32)>,
        rows: Vec<Vec<(f64, f64, u32, u8, u32)>>,
        marks: Vec<usize>,
    }

    struct Curve {
        name: &'static str,
        peak: i64,
        levels: Vec<i64>,
    }
}

impl Name {
    pub fn of(whole: &str) -> Self {
        const LONGEST_WHOLE: usize = 32;
        let scoville_report::Name { scopes, own } = match whole.len() {
            ..=LONGEST_WHOLE => scoville_report::Name { scopes: Vec::new(), own: whole.to_owned() },
            _ => scoville_report::Name::of(whole),
        };
        Self { whole: whole.to_owned(), scope: scopes.concat(), own }
    }
}

impl Finding {
    pub fn all_of(findings: &[scoville_profile::Finding]) -> Vec<Self> {
        findings
            .iter()
            .map(|it| Self { code: it.code.clone(), message: it.message.clone(), fix: it.fix.clone() })
            .collect()
    }
}

#[test]
fn the_pages_types_are_these() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/page/data.d.ts");
    let types = declarations(&ts_rs::Config::new().with_large_int("number")).join("\n\n").replace(" \n", "\n");
    let generated = format!("// Generated from src/html/data.rs by its test.\n\n{types}\n");
    if std::fs::read_to_string(path).ok().as_ref() != Some(&generated) {
        std::fs::write(path, generated).unwrap();
        panic!("{path} was out of date, and has been rewritten");
    }
}
