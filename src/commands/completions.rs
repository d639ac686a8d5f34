//! `scoville completions`: clap's scripts, taught that `run` is the default command.

use crate::arguments::Arguments;
use crate::console::Stream;
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;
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

/// Takes the place of the generated function's first line, and gives that function another name.
const ZSH_PROGRAMS: &str = r#"
_scoville() {
    if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
        _alternative 'commands:command:_scoville_commands' 'programs:program:_command_names -e'
        return
    fi
    if (( CURRENT > 2 )) && [[ $words[2] != (COMMANDS|help) ]]; then
        words[1]=("$words[1]" run)
        (( CURRENT++ ))
    fi
    _scoville_with_command "$@"
}

_scoville_with_command() {
"#;

/// Replaces the generated conditions, and adds the positional arguments, which that script leaves out.
const FISH_PROGRAMS: &str = r#"
function __fish_scoville_needs_command
    test (count (commandline -opc)) -eq 1
end

function __fish_scoville_using_subcommand
    set -l words (commandline -opc)
    contains -- "$words[2]" COMMANDS help; or set words[2] run
    contains -- $words[2] $argv
end

function __fish_scoville_programs
    set -l words (commandline -opc)
    if string length -q -- (commandline -ct); and contains -- $words[-1] $words[1] run --
        __fish_complete_command
    end
end

complete -c scoville -n '__fish_scoville_using_subcommand run debug' -F -a '(__fish_scoville_programs)'
complete -c scoville -n '__fish_scoville_using_subcommand completions' -f -a 'SHELLS'
"#;

#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

pub fn main(completions: Completions) -> anyhow::Result<ExitCode> {
    let command = Arguments::command();
    let names = command.get_subcommands().map(clap::Command::get_name).collect::<Vec<_>>();
    let shells = Shell::value_variants().iter().map(Shell::to_string).collect::<Vec<_>>().join(" ");
    let of_run: Vec<_> =
        command.find_subcommand("run").into_iter().flat_map(|run| run.get_arguments().cloned()).collect();
    let mut script = Vec::new();
    let mut command = command.clone().args(of_run.into_iter().filter(|argument| !argument.is_positional()));
    clap_complete::generate(completions.shell, &mut command, "scoville", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    Stream::Out.print(&match completions.shell {
        Shell::Bash => script + BASH_PROGRAMS,
        Shell::Zsh => script.replacen("\n_scoville() {\n", &ZSH_PROGRAMS.replace("COMMANDS", &names.join("|")), 1),
        Shell::Fish => script + &FISH_PROGRAMS.replace("COMMANDS", &names.join(" ")).replace("SHELLS", &shells),
        _ => script,
    })?;
    Ok(ExitCode::SUCCESS)
}
