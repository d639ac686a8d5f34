//! Sends profiles to Pyroscope or to an OTLP collector, from a thread of its own.
//!
//! Internal to scoville: this API may change in any release.

mod otlp;
mod pieces;
mod pyroscope;
mod queue;
mod series;
mod server;
mod services;

pub use queue::Tally;

use queue::Queue;
use scoville_profile::Profile;
use scoville_report::{Combined, Filter, Measure, Query};
use server::Server;
use services::Services;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

/// Pyroscope takes 30 labels for a series, and it and we add some.
const MOST_LABELS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pyroscope,
    Otlp,
}

type Labels = BTreeMap<String, String>;

/// A clone shares its queue.
#[derive(Clone)]
pub struct Pusher {
    format: Format,
    labels: Labels,
    services: Arc<Mutex<Services>>,
    queue: Queue,
}

/// Reads `KEY=VALUE`.
pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(_, value)| !value.is_empty()).ok_or("give a label as KEY=VALUE")?;
    let is_name = key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && key.chars().all(|character| character.is_ascii_alphanumeric() || "_.".contains(character));
    if !is_name || key.starts_with("__") {
        return Err("a key has letters, digits, `_` and `.`, and begins with neither a digit nor `__`");
    }
    if key.len() > 1024 || value.len() > 2048 {
        return Err("a key has at most 1024 bytes, and a value 2048");
    }
    Ok((key.to_owned(), value.to_owned()))
}

fn random_id() -> [u8; 16] {
    let half = || u128::from(RandomState::new().hash_one(0));
    (half() << 64 | half()).to_be_bytes()
}

impl Pusher {
    /// It starts no thread and opens no connection yet. `warn` is told when the server begins to fail.
    pub fn new(url: &str, format: Format, labels: &[(String, String)], warn: fn(&str)) -> Result<Self, String> {
        if labels.len() > MOST_LABELS {
            return Err(format!("a server takes at most {MOST_LABELS} labels; give --label less often"));
        }
        let name = |key: &str| match format {
            Format::Pyroscope => key.replace('.', "_"),
            Format::Otlp if key == "service_name" => "service.name".to_owned(),
            Format::Otlp if key == "hostname" => "host.name".to_owned(),
            Format::Otlp => key.to_owned(),
        };
        let labels = labels.iter().map(|(key, value)| (name(key), value.clone())).collect();
        Ok(Self { format, labels, services: Arc::default(), queue: Queue::new(Server::new(url, format)?, warn) })
    }

    /// For a recording of several programs: these processes, and their later children, are a service of that name.
    pub fn add_service(&self, program: &str, pids: &[u32]) {
        // One name for all would make several profiles of one series and one time.
        if !self.labels.contains_key(self.label_names()[0]) {
            self.services.lock().unwrap_or_else(PoisonError::into_inner).add(program, pids);
        }
    }

    /// Queues each measure of a named profile. It never waits for the server.
    pub fn send(&self, profile: &Profile) {
        let combined = Combined::new(profile.clone());
        let services = self.services.lock().unwrap_or_else(PoisonError::into_inner).split(profile);
        for (service, pids) in services {
            let labels = self.labels_of(profile, service);
            let filter = Filter { processes: pids.iter().map(u32::to_string).collect(), ..Filter::default() };
            for Measure { name, .. } in Measure::all_in(profile) {
                let series = series::of(&name);
                let query = Query { measure: Some(name), filter: filter.clone(), ..Query::default() };
                let message = scoville_export::pprof_message(&combined, &query).ok();
                let Some((series, message)) = series.zip(message) else { continue };
                for piece in pieces::of(message) {
                    self.queue.add(match self.format {
                        Format::Pyroscope => pyroscope::request(piece, series, &labels),
                        Format::Otlp => otlp::request(&piece, series, &labels),
                    });
                }
            }
        }
    }

    /// Those of the service and of the host.
    fn label_names(&self) -> [&'static str; 2] {
        match self.format {
            Format::Pyroscope => ["service_name", "hostname"],
            Format::Otlp => ["service.name", "host.name"],
        }
    }

    fn labels_of(&self, Profile { meta, .. }: &Profile, program: String) -> Labels {
        let [service, host] = self.label_names();
        let usual = [
            (service, Some(program)),
            (host, Some(meta.host.clone()).filter(|host| !host.is_empty())),
            ("rank", meta.rank.map(|rank| rank.to_string())),
        ];
        usual.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).chain(self.labels.clone()).collect()
    }

    /// Waits a few seconds for what is still queued.
    pub fn finish(self) -> Tally {
        self.queue.close()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_keys_take_otlps_names() {
        let labels = ["hostname", "my_service_name", "service_name"].map(|key| (key.to_owned(), "x".to_owned()));
        let pusher = Pusher::new("127.0.0.1:1", Format::Otlp, &labels, |_| ()).unwrap();
        assert_eq!(Vec::from_iter(pusher.labels.keys()), ["host.name", "my_service_name", "service.name"]);
    }
}
