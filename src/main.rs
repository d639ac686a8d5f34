//! The `scoville` command.

mod arguments;
mod commands;
mod console;
mod continuous;
mod load;
mod logger;
mod memory;
mod options;
mod save;
mod screen;
mod show;

use arguments::Command;
use commands::compare::stopwatch;
use std::process::ExitCode;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == stopwatch::ARGUMENT) {
        return stopwatch::main(&words[2..]);
    }
    let arguments = match arguments::parse(words) {
        Ok(arguments) => arguments,
        Err(code) => return code,
    };
    logger::start(arguments.verbose);
    let outcome = match arguments.command {
        Command::Run(run) => return commands::run::main(run),
        Command::Attach(attach) => commands::attach::main(attach),
        Command::Completions(shell) => commands::completions::main(shell),
        Command::Manual => commands::manual::main(),
        Command::Demo(demo) => commands::demo::main(demo),
        Command::Report(report) => commands::report::main(report),
        Command::Timeline(timeline) => commands::timeline::main(timeline),
        Command::Explain(explain) => commands::explain::main(explain),
        Command::Annotate(annotate) => commands::annotate::main(annotate),
        Command::Compare(compare) => commands::compare::main(compare),
        Command::Diff(diff) => commands::diff::main(diff),
        Command::Export(export) => commands::export::main(export),
        Command::Debug(debug) => commands::debug::main(debug),
        Command::Doctor(doctor) => commands::doctor::main(doctor),
        Command::Dump(dump) => commands::dump::main(dump),
        Command::Top(top) => commands::top::main(top),
    };
    outcome.unwrap_or_else(|error| {
        console::say(&format!("{error:#}"));
        if error.is::<arguments::Misuse>() {
            ExitCode::from(arguments::MISUSE)
        } else if error.is::<commands::recording::Failed>() {
            ExitCode::from(commands::run::FAILED)
        } else {
            ExitCode::FAILURE
        }
    })
}
