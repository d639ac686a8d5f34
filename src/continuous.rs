//! The options of a long recording: its windows, and the server that gets them.

use crate::arguments::Misuse;
use crate::options::{one_of, seconds};
use crate::{console, memory};
use clap::Args;
use scoville_profile::{Finding, Profile};
use scoville_push::{Format, Pusher};
use scoville_record::Cutting;
use std::time::Duration;

const FORMATS: [(&str, Format); 2] = [("pyroscope", Format::Pyroscope), ("otlp", Format::Otlp)];

fn window_length(text: &str) -> Result<Duration, &'static str> {
    Some(seconds(text)?).filter(|length| length.as_millis() >= 10).ok_or("a window lasts for at least 10ms")
}

#[derive(Args)]
#[command(next_help_heading = "Long recordings")]
pub struct Continuous {
    /// Cut the recording into whole profiles of this length
    #[arg(long, value_name = "SECONDS", value_parser = window_length, conflicts_with = "html")]
    pub every: Option<Duration>,
    /// With --every, keep only the newest N files of this recording
    #[arg(long, value_name = "N", requires = "every")]
    keep: Option<usize>,
    /// Send each profile to this server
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

    pub fn pusher(&self) -> Result<Option<Pusher>, Misuse> {
        let format = self.push_format.unwrap_or(Format::Pyroscope);
        self.push.as_ref().map(|url| Pusher::new(url, format, &self.label, console::say).map_err(Misuse)).transpose()
    }

    pub fn cutting(&self, pusher: Option<Pusher>) -> Option<Cutting> {
        let on_window = Box::new(move |window: &Profile| {
            pusher.iter().for_each(|pusher| pusher.send(window));
            memory::give_back();
        });
        Some(Cutting { every: self.every?, keep: self.keep, on_window })
    }

    /// Sends what is left, and says how it went. `last` is the last window, or the whole recording.
    pub fn finish_pushing(&self, pusher: Pusher, last: &mut Profile) {
        if self.every.is_none() {
            pusher.send(last);
        }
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
