//! What `run`, `attach` and `demo` share: record, then print.

use crate::arguments::Misuse;
use crate::console::{self, Stream};
use crate::continuous::Continuous;
use crate::options::{self, Showing};
use crate::{save, show};
use anyhow::{Result, bail};
use scoville_export::html::{self, Opening};
use scoville_profile::Detail;
use scoville_profile::text::from_path;
use scoville_record::{Ending, Recorded, Recording, Request, Target, signal_name};
use scoville_report::text::FAINT;
use scoville_report::{Combined, MeasureName};

/// Every command that records exits with [`super::run::FAILED`] for this.
#[derive(Debug, thiserror::Error)]
pub enum Failed {
    #[error("the sampler failed, so the profile is incomplete")]
    Sampling,
    #[error("not all of this run was saved")]
    Saving,
}

pub fn record_and_show(
    target: Target,
    recording: &options::Recording,
    showing: &Showing,
    stream: Stream,
) -> Result<Ending> {
    let is_attach = matches!(target, Target::Attach(_));
    let pusher = recording.continuous.pusher(&target)?;
    let request =
        Request { cutting: recording.continuous.cutting(pusher.clone()), ..request(target, recording, showing)? };
    let is_open_ended = request.sampling.duration.is_none();
    let mut running = Recording::start(request, console::say)?;
    if is_attach && is_open_ended && !showing.json {
        console::say("recording; Ctrl-C stops it and leaves the process running");
    }
    while running.advance(console::say) {}
    let mut recorded = console::with_progress(|progress| running.finish(progress));
    if let Err(error) = recording.continuous.add_up(&mut recorded) {
        console::say(&format!("{error:#}"));
        recorded.has_failed_to_save = true;
    }
    if let Some(pusher) = pusher {
        Continuous::finish_pushing(pusher, &mut recorded.profile);
    }
    if recording.continuous.every.is_some() && !showing.json {
        console::say("this is one of the last windows; give `scoville report` several of the files to add them up");
    }

    let Recorded { ending, has_failed, .. } = recorded;
    if let (Ending::Signalled(signal), false) = (ending, showing.json) {
        console::say(&format!("the program was ended by {}", signal_name(signal)));
    }
    let (text, is_saved) = present(recorded, recording, showing, stream);
    let _ = stream.print(&text);
    if has_failed {
        bail!(Failed::Sampling);
    }
    // A program that has failed keeps its own status.
    if !is_saved && matches!(ending, Ending::Exited(0) | Ending::NotSeen) {
        bail!(Failed::Saving);
    }
    Ok(ending)
}

pub fn request(target: Target, recording: &options::Recording, showing: &Showing) -> Result<Request> {
    let query = showing.query()?;
    if recording.continuous.every.is_some() && !scoville_record::suits_windows(&recording.output) {
        bail!(Misuse("with --every, each file needs a name of its own; put %t in --output".into()));
    }
    if let Some(path) = &recording.html {
        save::check(path)?;
        if std::path::absolute(path).ok() == std::path::absolute(&recording.output).ok() {
            bail!(Misuse(format!(
                "{} cannot hold both the profile and the page; give --html another name",
                from_path(path)
            )));
        }
    }
    let mut request = recording.request(target, if recording.html.is_some() { Detail::Times } else { query.detail() });
    // Asking to see a measure is asking to record it.
    request.sampling.counters = recording.counters(query.measure.as_ref())?.leak();
    if let Some(measure) = &query.measure {
        request.sampling.heap |= measure.needs_heap();
        request.sampling.needs_frees = measure.needs_frees();
        request.sampling.touched |= *measure == MeasureName::Touched;
        request.sampling.waits |= measure.needs_waits();
    }
    Ok(request)
}

/// Writes any page, and returns what to print, and whether every file was saved.
pub fn present(
    recorded: Recorded,
    recording: &options::Recording,
    showing: &Showing,
    stream: Stream,
) -> (String, bool) {
    let mut is_saved = !recorded.has_failed_to_save;
    // Nothing can be read back from a device, such as /dev/null.
    let (combined, saved) = (Combined::new(recorded.profile), recorded.path.as_deref().filter(|path| path.is_file()));
    let is_summary = showing.views.named().is_none() && !showing.json;
    let shown = match is_summary {
        true => show::summary(&combined.profile, showing, saved, stream.columns()),
        false => show::rows(&combined, showing, stream),
    };
    let mut remarks = Vec::new();
    if let Some(path) = saved.filter(|_| !is_summary || shown.is_err()) {
        remarks.push(format!("Saved {}. `scoville help report` lists the other views.", from_path(path)));
    }
    let say = |error| console::say(&format!("{error:#}"));
    let mut out = shown.map_err(say).unwrap_or_default();
    if let Some(path) = &recording.html {
        let write = || save::to(path, html::of_profile(&combined, &showing.query()?, Opening::default())?.as_bytes());
        let written = write().map_err(say);
        remarks.extend(written.map(|()| format!("Wrote {}.", from_path(path))));
        is_saved &= written.is_ok();
    }
    for remark in remarks.iter().filter(|_| !showing.json) {
        out += &show::printer(stream).prose(FAINT, remark);
    }
    (out, is_saved)
}
