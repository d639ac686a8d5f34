//! `scoville completions` and `scoville manual`

use crate::arguments::{Arguments, EXAMPLES, USAGES};
use crate::console::Stream;
use clap::CommandFactory;
use clap_mangen::Man;
use std::process::ExitCode;

/// Offers the programs on PATH wherever one may stand.
const BASH_PROGRAMS: &str = r#"
_scoville_with_programs() {
    _scoville "$@"
    if [[ $2 && $2 != -* && $2 != */* && ($COMP_CWORD == 1 || $3 == run || $3 == --) ]]; then
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -c -- "$2")
    fi
}
complete -F _scoville_with_programs -o bashdefault -o default scoville
"#;

const DESCRIPTION: &str = "Scoville runs a program, or attaches to one, and prints the source lines that took its time, \
    for C, C++, Rust, Nim, Python, Cython, Ruby and Julia. Build with optimisation and debug info. \
    The recording is saved, and the other commands show it in other ways.";

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

fn print(text: &[u8]) -> anyhow::Result<ExitCode> {
    Stream::Out.print(&String::from_utf8_lossy(text))?;
    Ok(ExitCode::SUCCESS)
}

pub fn completions(completions: Completions) -> anyhow::Result<ExitCode> {
    // `run` is the default command, so its options and its program may come first.
    let command = Arguments::command();
    let of_run: Vec<_> =
        command.find_subcommand("run").into_iter().flat_map(|run| run.get_arguments().cloned()).collect();
    let mut script = Vec::new();
    let mut command = command.args(of_run.into_iter().filter(|argument| !argument.is_positional()));
    clap_complete::generate(completions.shell, &mut command, "scoville", &mut script);
    if completions.shell == clap_complete::Shell::Bash {
        script.extend(BASH_PROGRAMS.bytes());
    }
    print(&script)
}

/// One page for every command.
pub fn manual() -> anyhow::Result<ExitCode> {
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
        let man = Man::new(part.clone().bin_name(format!("scoville {name}")));
        let mut text = Vec::new();
        man.render_synopsis_section(&mut text)?;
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
    print(&page)
}
