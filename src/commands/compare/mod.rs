//! `scoville compare`

mod profiles;
mod runs;
pub mod stopwatch;
mod words;

use super::run::FAILED;
use crate::arguments::Misuse;
use crate::console::{self, Stream};
use crate::options::{Showing, percent, seconds};
use crate::{save, show};
use anyhow::{Context, Result, bail};
use clap::value_parser;
use profiles::Profiles;
use runs::{Halt, Runs, Seen, Setup};
use scoville_compare::{Comparison, Gate, Pairs, Plan, SIDE_NAMES};
use scoville_profile::text::from_path;
use scoville_profile::{Finding, secrets};
use scoville_report::{MeasureName, Query, View, json};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

const DEFAULT_MAX_TIME: Duration = Duration::from_secs(60);
const CANNOT_TELL: u8 = 3;

#[derive(clap::Args)]
pub struct Compare {
    /// The command from before the change, as one quoted argument
    #[arg(value_hint = clap::ValueHint::CommandString)]
    old: String,
    /// The command from after it
    #[arg(value_hint = clap::ValueHint::CommandString)]
    new: String,
    /// Time this many pairs of runs [default: as many as the verdict needs]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// End the runs after this long [default: 60, or none with --runs]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    max_time: Option<Duration>,
    /// First run each command this often, without counting it [default: 1]
    #[arg(short, long, value_name = "N")]
    warmup: Option<u32>,
    /// Run this in a shell before each run; give it twice for one command on each side
    #[arg(long, value_name = "COMMAND")]
    prepare: Vec<String>,
    /// Run the commands in this shell [default: split them into words, and run them directly]
    #[arg(short = 'S', long)]
    shell: Option<String>,
    /// Go on when a command fails
    #[arg(short, long)]
    ignore_failure: bool,
    /// Exit with 1 if the wall time grew by more than this, with 0 if it did not, and with 3 if the runs cannot tell
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// Also write the result as Markdown, for a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Also write it as a page, with differential flame graphs
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Save the profile of each recorded run there, as old-1.scov, new-1.scov and so on
    #[arg(short, long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    output: Option<PathBuf>,
    #[command(flatten)]
    showing: Showing,
}

impl Compare {
    fn query(&self) -> Result<Query, Misuse> {
        let query = self.showing.query()?;
        if self.fail_above.is_some() && !(query.filter.is_empty() && query.measure.is_none()) {
            let message = "--fail-above judges the wall time of whole runs; leave out --measure and the filters";
            return Err(Misuse(message.into()));
        }
        let measure = query.measure.clone().or(query.filter.has_all_threads().then_some(MeasureName::Elapsed));
        Ok(Query { view: self.showing.views.named().unwrap_or(View::Mine), measure, ..query })
    }

    fn setup(&self, query: &Query) -> Result<Setup, Misuse> {
        let shell = self.shell.as_deref();
        let prepare = |command: Option<&String>| command.map(|it| words::of(it, shell.or(Some("default")))).transpose();
        if self.prepare.len() > 2 {
            return Err(Misuse("give --prepare once for both commands, or twice for one each".into()));
        }
        let plan = Plan {
            pairs: self.runs.map(|runs| runs as usize),
            max_time: self.max_time.or(self.runs.is_none().then_some(DEFAULT_MAX_TIME)),
            warmup: self.warmup.map(|runs| runs as usize),
            fail_above_percent: self.fail_above,
        };
        Ok(Setup {
            commands: [words::of(&self.old, shell)?, words::of(&self.new, shell)?],
            prepare: [prepare(self.prepare.first())?, prepare(self.prepare.last())?],
            ignores_failure: self.ignore_failure,
            plan,
            measure: query.measure.clone(),
        })
    }

    /// A minute of runs must not be lost to a fault that shows at once.
    fn check_files(&self) -> Result<()> {
        if self.markdown.is_some() && self.markdown == self.html {
            bail!(Misuse("--markdown and --html need a file each".into()));
        }
        if let Some(folder) = &self.output {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", from_path(folder)))?;
        }
        let files = || self.markdown.iter().chain(&self.html);
        files().try_for_each(|path| save::check(path))?;
        let new_files = files().filter(|path| !path.exists() && *path != Path::new("-"));
        for folder in new_files.filter_map(|path| path.parent()).chain(self.output.as_deref()) {
            let folder = Path::new(".").join(folder);
            tempfile::tempfile_in(&folder).with_context(|| format!("cannot write in {}", from_path(&folder)))?;
        }
        Ok(())
    }
}

/// Adds to the result why the runs ended early.
fn note_halt(halt: Option<Halt>, comparison: &mut Comparison) -> Result<()> {
    let finding = match halt {
        Some(Halt::Failed(error)) => return Err(error),
        Some(Halt::Interrupted) if comparison.pairs == 0 => bail!("interrupted before one pair of runs had ended"),
        _ if comparison.pairs == 0 => bail!("no pair of runs ended in time; raise --max-time, or give --runs N"),
        Some(Halt::Interrupted) => {
            Finding::new("interrupted", "The runs were interrupted, so this is the verdict so far.")
        }
        Some(Halt::Unfinished(side)) => {
            comparison.doubt_a_pass();
            let message = format!(
                "A run of the {} command took far longer than the others. It was ended when the time was up, and does not count.",
                SIDE_NAMES[side]
            );
            Finding::new("unfinished-run", message)
        }
        None => return Ok(()),
    };
    comparison.findings.push(finding);
    Ok(())
}

fn compare(options: &Compare) -> Result<ExitCode> {
    let query = options.query()?;
    let setup = options.setup(&query)?;
    options.check_files()?;
    let (plan, mut profiles) = (setup.plan, Profiles::new(query.clone(), options.output.is_some())?);
    let direct = setup.commands.iter().filter(|_| words::is_direct(options.shell.as_deref()));
    let lack_of_shell = direct.filter_map(|words| words::lack_of_shell(words)).next();
    let mut runs = Runs::new(setup, &mut profiles)?;
    let pairs = Pairs::run(&plan, &mut runs, RandomState::new().hash_one(()));
    let Seen { halt, findings, has_one_failed } = runs.finish();
    let sums = profiles.take_sums();

    let commands = [&options.old, &options.new].map(|command| secrets::mask_line(command));
    let mut comparison = Comparison::new(commands, &pairs, options.fail_above);
    if let Err(error) = note_halt(halt, &mut comparison) {
        lack_of_shell.inspect(|finding| {
            console::say(&format!("{} {}", finding.message, finding.fix.as_deref().unwrap_or_default()))
        });
        return Err(error);
    }
    comparison.findings.extend(lack_of_shell.into_iter().chain(findings));
    if has_one_failed {
        comparison.doubt_a_pass();
    }
    if let Some(sums) = &sums {
        comparison.add_profiles(sums, &query);
    }

    let is_output_taken = options.markdown.iter().chain(&options.html).any(|path| path == Path::new("-"));
    let stream = if is_output_taken { Stream::Err } else { Stream::Out };
    let printer = show::printer(stream);
    stream.print(&match options.showing.json {
        true => json::to_line(&comparison.json()),
        false => comparison.text(&printer, stream.columns()),
    })?;
    if let Some(path) = &options.markdown {
        save::to(path, comparison.markdown(&printer).as_bytes())?;
    }
    if let Some(path) = &options.html {
        save::to(path, comparison.page(sums.as_ref(), &query, &printer)?.as_bytes())?;
    }
    if let Some(folder) = &options.output {
        profiles.save(folder)?;
    }
    Ok(match comparison.gate {
        Some((Gate::Failed, _)) => ExitCode::FAILURE,
        Some((Gate::CannotTell, _)) => CANNOT_TELL.into(),
        _ => ExitCode::SUCCESS,
    })
}

/// Exit code 1 means only that the gate has failed.
pub fn main(options: Compare) -> Result<ExitCode> {
    crate::memory::EXIT_CODE.store(FAILED.into(), std::sync::atomic::Ordering::Relaxed);
    compare(&options).or_else(|error| {
        if error.is::<Misuse>() {
            return Err(error);
        }
        console::say(&format!("{error:#}"));
        Ok(FAILED.into())
    })
}
