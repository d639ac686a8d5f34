//! `scoville manual`

use crate::arguments::{Arguments, EXAMPLES, USAGES};
use crate::console::Stream;
use clap::CommandFactory;
use clap_mangen::Man;
use std::process::ExitCode;

const DESCRIPTION: &str = "Scoville runs a program, or attaches to one, and prints the source lines that took its time, \
    for C, C++, Rust, Nim, Python, Cython, Ruby and Julia. Build with optimisation and debug info. \
    The recording is saved, and the other commands show it in other ways.";

/// One page for every command.
pub fn main() -> anyhow::Result<ExitCode> {
    let command = Arguments::command();
    let mut page = Vec::new();
    let whole = Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    let as_typed = |text: &str| format!(".nf\n{}\n.fi", text.replace('-', "\\-"));
    let (usage, examples) =
        (as_typed(&USAGES.join("\n")), as_typed(&EXAMPLES.replace("\n  ", "\n").replace("Examples:\n", "")));
    page.extend(format!(".SH SYNOPSIS\n{usage}\n.SH DESCRIPTION\n{DESCRIPTION}\n.SH EXAMPLES\n{examples}\n").bytes());
    for part in command.get_subcommands() {
        let name = part.get_name();
        let mut part = part.clone().bin_name(format!("scoville {name}"));
        let usage = part.render_usage().to_string();
        let mut text = format!("{}\n", as_typed(usage.trim_start_matches("Usage: "))).into_bytes();
        let man = Man::new(part);
        man.render_description_section(&mut text)?;
        man.render_options_section(&mut text)?;
        page.extend(
            format!(
                ".SH \"SCOVILLE {}\"\n{}",
                name.to_uppercase(),
                String::from_utf8_lossy(&text).replace("\n.SH ", "\n.SS ")
            )
            .bytes(),
        );
    }
    Stream::Out.print(&String::from_utf8_lossy(&page))?;
    Ok(ExitCode::SUCCESS)
}
