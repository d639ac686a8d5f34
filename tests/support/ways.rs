//! The four ways in which a program meets scoville: as root or not, with perf events allowed or denied.

use super::{Report, Scratch, User, in_turn, text, users};

pub struct Way<'a> {
    pub scratch: &'a Scratch,
    pub has_perf: bool,
    /// The start of a command line, with or without `./scoville` after it.
    pub before: &'static str,
}

/// `prepare` gets a folder for each user, which holds `./deny`.
pub fn each_way(prepare: impl Fn(Scratch) -> Scratch, check: impl Fn(&Way)) {
    users().into_iter().for_each(|user| with_and_without_perf(user, &prepare, &check));
}

/// The same, only as an ordinary user.
pub fn as_a_user(prepare: impl Fn(Scratch) -> Scratch, check: impl Fn(&Way)) {
    with_and_without_perf(User::Ordinary, &prepare, &check);
}

fn with_and_without_perf(user: User, prepare: &dyn Fn(Scratch) -> Scratch, check: &dyn Fn(&Way)) {
    let scratch = prepare(Scratch::new(user).fixture("deny", ""));
    for (has_perf, before) in [(true, ""), (false, "./deny perf")] {
        println!("{user:?}, perf events: {has_perf}");
        in_turn(has_perf, || check(&Way { scratch: &scratch, has_perf, before }));
    }
}

impl Way<'_> {
    /// Runs scoville, which must succeed. Returns stdout, then stderr.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> String {
        self.scratch.sh(&format!("{} ./scoville {arguments}", self.before))
    }

    /// Runs a script in which `$RUN` is nothing, and then scoville. Both must print and end alike. Returns the stdout.
    #[track_caller]
    pub fn assert_same_with(&self, options: &str, script: &str) -> String {
        let run = |start: String| {
            let mut shell = self.scratch.command("timeout");
            let output = shell.args(["300", "/bin/bash", "-c", script]).env("RUN", start).output().unwrap();
            (output.status.code(), text(&output.stdout), text(&output.stderr))
        };
        let alone = run(self.before.to_owned());
        let (status, stdout, stderr) = run(format!("{} ./scoville --json {options}", self.before));
        // All that scoville adds is its own lines, and the JSON at the end.
        let end = stderr.rfind("{\"schema\"").unwrap_or_else(|| panic!("no table for {script}: {stdout}{stderr}"));
        let own: String = stderr[..end].split_inclusive('\n').filter(|line| !line.starts_with("scoville: ")).collect();
        assert_eq!((status, stdout, own), alone, "{options} {script}");
        alone.1
    }

    #[track_caller]
    pub fn assert_same(&self, script: &str) -> String {
        self.assert_same_with("", script)
    }

    #[track_caller]
    pub fn stacks(&self) -> Report {
        self.scratch.report(&["--stacks"])
    }
}
