//! A profile in the formats of other viewers, and as scoville's own HTML report.
//!
//! Internal to scoville: this API may change in any release.

mod calls;
mod differential;
mod firefox;
mod flamegraph;
mod folded;
pub mod html;
mod pprof;
mod recognise;
mod speedscope;
pub mod trace;

pub use differential::differential_flame_graphs;
pub use recognise::{MARKDOWN_MARK, is_an_export};

use scoville_profile::Detail;
use scoville_report::{Combined, Query, QueryError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Html,
    Flamegraph,
    Folded,
    Pprof,
    Firefox,
    Speedscope,
    Trace,
    /// Our own, for a sum or an imported file.
    Scov,
}

impl Format {
    pub const NAMES: [(&str, Self); 8] = [
        ("html", Self::Html),
        ("flamegraph", Self::Flamegraph),
        ("folded", Self::Folded),
        ("pprof", Self::Pprof),
        ("firefox", Self::Firefox),
        ("speedscope", Self::Speedscope),
        ("trace", Self::Trace),
        ("scov", Self::Scov),
    ];

    /// How much of the samples it needs.
    pub fn detail(self, query: &Query) -> Detail {
        match self {
            Self::Flamegraph | Self::Folded | Self::Pprof => query.detail(),
            Self::Html => Detail::TimesButCpu,
            Self::Firefox | Self::Speedscope | Self::Trace | Self::Scov => Detail::Times,
        }
    }
}

/// The profile must be named, and hold the format's [detail](Format::detail).
pub fn export(format: Format, combined: &Combined, query: &Query) -> Result<Vec<u8>, QueryError> {
    let selected = || calls::Selected::new(combined, query);
    Ok(match format {
        Format::Html => html::of_profile(combined, query, html::Opening::default())?.into(),
        Format::Flamegraph => flamegraph::draw(&selected()?).into(),
        Format::Folded => folded::write(&selected()?).into(),
        Format::Pprof => pprof::write(&selected()?),
        Format::Firefox => firefox::write(&selected()?).into(),
        Format::Speedscope => speedscope::write(&selected()?).into(),
        Format::Scov => {
            let mut bytes = Vec::new();
            combined.profile.write(&mut bytes).map_err(QueryError::TooLarge)?;
            bytes
        }
        Format::Trace => trace::of_profile(&selected()?)?.into(),
    })
}

/// It needs only the totals of the samples.
pub fn pprof_message(combined: &Combined, query: &Query) -> Result<scoville_pprof::proto::Profile, QueryError> {
    Ok(pprof::message(&calls::Selected::new(combined, query)?))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    gzip_parts([bytes].into_iter())
}

fn gzip_parts(mut parts: impl Iterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
    let written = parts.try_for_each(|part| std::io::Write::write_all(&mut encoder, part.as_ref()));
    written.and_then(|()| encoder.finish()).expect("a Vec takes every write")
}
