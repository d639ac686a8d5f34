//! The command line: which command it means, and what a mistake in it costs.

use crate::commands::{
    annotate::Annotate, attach::Attach, compare::Compare, completions::Completions, debug::Debug, demo::Demo,
    diff::Diff, doctor::Doctor, dump::Dump, explain::Explain, export::Export, report::Report, run, timeline::Timeline,
    top::Top,
};
use crate::console;
use clap::{CommandFactory, Parser, Subcommand};
use std::ffi::OsString;
use std::process::ExitCode;

pub const MISUSE: u8 = 2;

pub const USAGES: [&str; 2] = [run::USAGE, "scoville COMMAND [OPTIONS]"];
pub const EXAMPLES: &str = "\
Examples:
  scoville ./program args        record a program, and print its hot lines
  scoville --mine ./program      charge library time to your own lines
  scoville explain               why the hot lines of the last recording are slow
  scoville compare ./old ./new   whether a change helped, and on which lines
  scoville attach 1234           record a running process until Ctrl-C
  scoville report --procedures   another view of the last recording
  scoville --html out.html python x.py
                                 also write a report to open in a browser

`run` is the default command: `scoville help run` lists its options.";

/// A profiler that answers in the lines you wrote
#[derive(Parser)]
#[command(name = "scoville", version, arg_required_else_help = true, after_help = EXAMPLES, max_term_width = 110)]
#[command(override_usage = USAGES.join("\n       "))]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Log what scoville decides, and why a read failed; twice, log every repeat too
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Logging")]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a program, then say where its time went
    Run(run::Run),
    /// Record a running process, and leave it running
    Attach(Attach),
    /// Print where every thread and task of a running process is now
    Dump(Dump),
    /// Profile a small built-in workload
    Demo(Demo),
    /// Print a view of saved profiles, added up
    Report(Report),
    /// Say why the costliest lines are slow, and what to change
    Explain(Explain),
    /// Show what each thread did over time, also from a libvips profile
    Timeline(Timeline),
    /// Show source and assembly with the time of each line
    Annotate(Annotate),
    /// Run two commands in pairs, and say whether the second is faster, and on which lines
    Compare(Compare),
    /// Show what got slower or faster between two profiles
    Diff(Diff),
    /// Write the HTML report, or a file for another viewer
    Export(Export),
    /// Watch the hot lines of a running process
    Top(Top),
    /// Print the completion script for a shell
    Completions(Completions),
    /// Print the manual page, for `man -l -`
    Manual,
    /// Check this machine or a build, and say how to fix it
    Doctor(Doctor),
    /// Step through Cython code in gdb
    Debug(Debug),
}

/// A mistake on the command line that its parser cannot see.
#[derive(Debug)]
pub struct Misuse(pub String);

impl std::fmt::Display for Misuse {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}

/// The command that a word most likely stands for, if it is no program.
pub fn command_like(word: &str) -> Option<String> {
    let most_slips = if word.len() > 5 { 2 } else { 1 };
    let names = Arguments::command().get_subcommands().map(|command| command.get_name().to_owned()).collect::<Vec<_>>();
    names.into_iter().find(|name| strsim::damerau_levenshtein(name, word) <= most_slips)
}

/// On a mistake, or after `--help`, returns the code to exit with.
pub fn parse(mut words: Vec<OsString>) -> Result<Arguments, ExitCode> {
    let is_command = |word: &OsString| {
        ["help", "-h", "--help", "-V", "--version"].iter().any(|known| word == known)
            || Arguments::command().find_subcommand(word).is_some()
    };
    if words.get(1).is_some_and(|word| !is_command(word)) {
        words.insert(1, "run".into());
    }
    let error = match Arguments::try_parse_from(&words) {
        Ok(arguments) => return Ok(arguments),
        Err(error) => error,
    };
    let Some(command) = words.get(1).filter(|_| error.use_stderr()) else {
        let _ = error.print();
        return Err(ExitCode::from(if error.use_stderr() { MISUSE } else { 0 }));
    };
    let text = error.render().to_string();
    let lines =
        text.lines().map(str::trim).take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let lines: Vec<&str> = lines.filter(|line| !line.is_empty() && !line.starts_with("tip: to pass")).collect();
    // Its caller is a package, which takes the options of `run`.
    let is_from_inside = words.iter().any(|word| word == "--from-inside");
    console::say(&format!(
        "{}; see `scoville help {}`",
        lines.join(" ").trim_start_matches("error: ").replace(" tip: ", "; "),
        if is_from_inside { "run".as_ref() } else { command.as_os_str() }.display()
    ));
    // Low codes belong to the program that `run` starts.
    Err(ExitCode::from(if command == "run" { run::FAILED } else { MISUSE }))
}
