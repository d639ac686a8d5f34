//! `scoville annotate`

use crate::console::Stream;
use crate::options::{Lookup, Narrowing};
use crate::{load, save, show};
use anyhow::bail;
use scoville_export::html;
use scoville_profile::Detail;
use scoville_report::{Annotation, Combined, table};
use scoville_runtimes::cython::unrecorded;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Annotate {
    /// Profiles to add up; or, for Cython with no profile, a build folder or a built module [default: profile.scov]
    #[arg(value_name = "PROFILE | BUILD_DIR | MODULE")]
    inputs: Vec<PathBuf>,
    /// Show only this file or function, with its cold lines too
    #[arg(long, value_name = "FILE_OR_FUNCTION", conflicts_with = "html")]
    only: Option<String>,
    /// Also show the assembly of the hot loops; with --only, of the whole function
    #[arg(long)]
    asm: bool,
    /// Also show the C that Cython made of each line
    #[arg(long)]
    generated: bool,
    /// Write the HTML report, opened on the source, instead of printing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["thread", "process", "focus", "phase", "span", "from", "to"])]
    html: Option<PathBuf>,
    #[command(flatten)]
    narrowing: Narrowing,
    #[command(flatten)]
    lookup: Lookup,
}

pub fn main(options: Annotate) -> anyhow::Result<ExitCode> {
    let query = options.narrowing.query()?;
    let detail = if options.html.is_some() { Detail::TimesButCpu } else { query.detail() };
    let sum = match options.inputs.first().is_some_and(|path| unrecorded::is_build(path)) {
        true => {
            let debug_dirs = options.lookup.options().debug_dirs;
            let mut profile = unrecorded::profile(&options.inputs, &debug_dirs).map_err(anyhow::Error::msg)?;
            scoville_symbolize::classify(&mut profile.names, &profile.modules);
            Combined::new(profile)
        }
        false => load::sum(&options.inputs, detail, &options.lookup)?,
    };
    if let Some(path) = &options.html {
        let opening = html::Opening { is_on_source: true, has_assembly: options.asm, has_generated: options.generated };
        return save::to(path, html::of_profile(&sum, &query, opening)?.as_bytes()).map(|()| ExitCode::SUCCESS);
    }
    let (profile, printer) = (&sum.profile, show::printer(Stream::Out));
    let annotation = Annotation::new(profile, &query, options.only.as_deref())?;
    let mut out = annotation.source(&printer, options.generated, &scoville_explain::causes(profile, &query)?);
    if options.asm {
        out += &annotation.assembly(&printer);
    }
    let is_empty = out.is_empty();
    if profile.threads.is_empty() {
        out += &printer.findings(&profile.findings);
    } else {
        let totals = table(profile, &query)?;
        out += &(printer.footer(&totals) + &printer.findings_of_own_code(profile, &totals.findings));
    }
    Stream::Out.print(&out)?;
    if is_empty {
        bail!(
            "the profile holds no source for that code; build it with -g and keep its sources while recording, or try --asm"
        );
    }
    Ok(ExitCode::SUCCESS)
}
