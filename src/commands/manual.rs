//! `scoville completions` and `scoville manual`

use crate::arguments::Arguments;
use crate::console::Stream;
use clap::CommandFactory;
use clap_mangen::Man;
use std::process::ExitCode;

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
    print(&script)
}

/// One page for every command.
pub fn manual() -> anyhow::Result<ExitCode> {
    let command = Arguments::command();
    let mut page = Vec::new();
    let whole = Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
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
    whole.render_extra_section(&mut page)?;
    print(&page)
}
