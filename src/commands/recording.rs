//! What `run`, `attach` and `demo` share: record, then print.

use crate::arguments::Misuse;
use crate::console::{self, Stream};
use crate::options::{self, Showing};
use crate::{save, show};
use anyhow::{Result, bail};
use scoville_export::html;
use scoville_profile::Detail;
use scoville_profile::text::from_path;
use scoville_record::{Ending, Recording, Target, signal_name};
use scoville_report::text::{FAINT, paint};
use scoville_report::{Combined, MeasureName};

/// Every command that records exits with [`super::run::FAILED`] for this.
#[derive(Debug, thiserror::Error)]
#[error("the sampler failed, so the profile is incomplete")]
pub struct SamplerFailed;

pub fn record_and_show(
    target: Target,
    recording: &options::Recording,
    showing: &Showing,
    stream: Stream,
) -> Result<Ending> {
    let is_attach = matches!(target, Target::Attach(_));
    let query = showing.query()?;
    if let Some(path) = &recording.html {
        save::check(path)?;
        if std::path::absolute(path).ok() == std::path::absolute(&recording.output).ok() {
            bail!(Misuse(format!(
                "{} cannot hold both the profile and the page; give --html another name",
                from_path(path)
            )));
        }
    }
    let mut request =
        recording.request(target, if recording.html.is_some() { Detail::Times } else { query.filter.detail() });
    // Asking to see a measure is asking to record it.
    match &query.measure {
        Some(MeasureName::Event(_)) => bail!(Misuse("--measure event:NAME is for perf.data and pprof files".into())),
        Some(measure) => {
            request.sampling.heap |= measure.needs_heap();
            request.sampling.touched |= *measure == MeasureName::Touched;
            request.sampling.waits |= measure.needs_waits();
        }
        None => {}
    }
    let is_open_ended = request.sampling.duration.is_none();
    let mut running = Recording::start(request, console::say)?;
    if is_attach && is_open_ended && !showing.json {
        console::say("recording; Ctrl-C stops it and leaves the process running");
    }
    while running.advance(console::say) {}
    let recorded = console::with_progress(|progress| running.finish(progress));

    if let (Ending::Signalled(signal), false) = (recorded.ending, showing.json) {
        console::say(&format!("the program was ended by {}", signal_name(signal)));
    }
    // From here on the program has run, so a failure to show its table must not hide its status.
    let combined = Combined::new(recorded.profile);
    let shown = match showing.views.named().is_none() && !showing.json {
        true => show::summary(&combined.profile, showing, recorded.path.as_deref(), stream.columns()),
        false => show::rows(&combined, showing),
    };
    let has_named_the_file = shown.is_ok() && showing.views.named().is_none();
    let mut out = shown.unwrap_or_else(|error| {
        console::say(&format!("{error:#}"));
        String::new()
    });
    if let Some(path) = recorded.path.filter(|_| !showing.json && !has_named_the_file) {
        out += &(paint(FAINT, &format!("Saved {}. `scoville help report` lists the other views.", from_path(&path)))
            + "\n");
    }
    let _ = stream.print(&out);
    if let Some(path) = &recording.html {
        let page = html::of_profile(&combined, &query, html::Opening::default()).map_err(anyhow::Error::from);
        match page.and_then(|page| save::to(path, page.as_bytes())) {
            Ok(()) if showing.json => {}
            Ok(()) => drop(stream.print(&(paint(FAINT, &format!("Wrote {}.", from_path(path))) + "\n"))),
            Err(error) => console::say(&format!("{error:#}")),
        }
    }
    if recorded.has_failed {
        bail!(SamplerFailed);
    }
    Ok(recorded.ending)
}
