//! The options of a long recording: its windows, and the server that gets them.

use crate::arguments::Misuse;
use crate::load::{self, Loaded};
use crate::options::{Lookup, one_of, seconds};
use crate::{console, memory};
use anyhow::{Context, bail};
use clap::Args;
use scoville_profile::text::from_path;
use scoville_profile::{Detail, Finding, Profile};
use scoville_push::{Format, Pusher};
use scoville_record::{Cutting, Draft, Recorded, Target};
use scoville_report::Query;
use std::time::Duration;

const FORMATS: [(&str, Format); 2] = [("pyroscope", Format::Pyroscope), ("otlp", Format::Otlp)];

/// Pyroscope refuses a profile that began an hour ago, and shows time only as finely as it gets it.
const PUSH_EVERY: Duration = Duration::from_secs(15);

fn window_length(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?).filter(|length| length.as_millis() >= 10).ok_or("a window lasts for at least 10ms")
}

#[derive(Args)]
#[command(next_help_heading = "Long recordings")]
pub struct Continuous {
    /// Cut the recording into whole profiles of this length
    #[arg(long, value_name = "SECONDS", value_parser = window_length, conflicts_with = "html")]
    pub every: Option<Duration>,
    /// With --every, keep only the newest N files of this recording [default: as many as fit 1 GiB]
    #[arg(long, value_name = "N", requires = "every")]
    keep: Option<usize>,
    /// Send each window to this server; without --every, one every 15 seconds
    #[arg(long, value_name = "URL")]
    push: Option<String>,
    /// The protocol of --push [default: pyroscope]
    #[arg(long, value_name = "FORMAT", requires = "push", value_parser = one_of(&FORMATS))]
    push_format: Option<Format>,
    /// A label for what is pushed, such as service_name=shop; may be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "push", value_parser = scoville_push::parse_label)]
    label: Vec<(String, String)>,
}

impl Continuous {
    pub fn is_given(&self) -> bool {
        self.every.is_some() || self.push.is_some()
    }

    pub fn pusher(&self, target: &Target) -> Result<Option<Pusher>, Misuse> {
        let Some(url) = &self.push else { return Ok(None) };
        let format = self.push_format.unwrap_or(Format::Pyroscope);
        let pusher = Pusher::new(url, format, &self.label, console::say).map_err(Misuse)?;
        match target {
            #[cfg(target_os = "linux")]
            Target::Attach(pids) if pids.len() > 1 => {
                for (program, family) in pids.iter().copied().map(scoville_record::family_of) {
                    pusher.add_service(&program, &family);
                }
            }
            _ => {}
        }
        Ok(Some(pusher))
    }

    pub fn cutting(&self, pusher: Option<Pusher>) -> Option<Cutting> {
        let on_window = Box::new(move |window: &Profile| {
            pusher.iter().for_each(|pusher| pusher.send(window));
            memory::give_back();
        });
        let every = self.every.or(self.push.as_ref().map(|_| PUSH_EVERY))?;
        Some(Cutting { every, keep: self.keep, is_for_one_file: self.every.is_none(), on_window })
    }

    /// A recording that was cut only to be pushed becomes one profile again.
    pub fn add_up(&self, recorded: &mut Recorded) -> anyhow::Result<()> {
        let (None, [file, parts @ ..]) = (self.every, &recorded.windows[..]) else { return Ok(()) };
        if parts.is_empty() {
            return Ok(());
        }
        let kept = || format!("the run is in {0} and {0}.*.part, which `scoville report` adds up", from_path(file));
        let Loaded::Recorded(sum) =
            load::any(&recorded.windows, Detail::Times, &Lookup::default()).with_context(kept)?
        else {
            bail!(kept());
        };
        let bytes =
            scoville_export::export(scoville_export::Format::Scov, &sum, &Query::default()).with_context(kept)?;
        Draft::replace(file, &bytes).with_context(kept)?;
        parts.iter().for_each(|part| _ = std::fs::remove_file(part));
        (recorded.profile, recorded.path) = (sum.profile, Some(file.clone()));
        Ok(())
    }

    /// Sends what is left, and says how it went. `last` is the last window, or the whole recording.
    pub fn finish_pushing(pusher: Pusher, last: &mut Profile) {
        let tally = pusher.finish();
        let (all, server) = (tally.sent + tally.dropped, &tally.server);
        console::say(&format!("pushed {} of {all} profiles to {server}, and dropped {}", tally.sent, tally.dropped));
        if tally.dropped > 0 {
            let cause = tally.last_failure.unwrap_or_else(|| "it was too slow".to_owned());
            let message = format!("{} of {all} profiles did not reach {server}: {cause}.", tally.dropped);
            last.findings.push(Finding::new("push-dropped", message));
        }
    }
}
