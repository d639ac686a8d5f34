//! Where a cause lies.

use scoville_profile::{FileId, Place, Profile};
use scoville_report::{Cause, Entry, Site, Stacks};
use std::collections::BTreeMap;

/// The user's innermost line. It is empty for a stack without one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot<'p> {
    pub file: Option<FileId>,
    pub line: Option<u32>,
    /// Only where the line is unknown, since one line may hold several functions.
    function: Option<&'p str>,
}

impl<'p> Spot<'p> {
    pub fn of(stacks: &Stacks<'p>, entry: Option<&Entry>) -> Self {
        let Some(&Entry { place: place @ Place { file, line, .. }, .. }) = entry else { return Self::default() };
        Self { file, line, function: line.is_none().then_some(&*stacks.function(&place).name) }
    }

    pub fn is_known(&self) -> bool {
        self.line.is_some() || self.function.is_some()
    }

    /// The function that has most of this line's places.
    fn place(&self, profile: &Profile) -> Option<Place> {
        let places = profile.names.frames.iter().flat_map(|frame| &frame.places);
        let is_here = |place: &&Place| {
            let name = &*profile.names.functions[place.function as usize].name;
            self.is_known()
                && (place.file, place.line) == (self.file, self.line)
                && self.function.is_none_or(|it| it == name)
        };
        places.filter(is_here).min_by_key(|place| place.role).copied()
    }

    /// Without a line, that of the program's scripts.
    pub fn language(&self, profile: &'p Profile) -> &'p str {
        let functions = &profile.names.functions;
        let of_line = self.place(profile).map(|place| &functions[place.function as usize]);
        of_line.or_else(|| functions.iter().find(|function| function.is_script)).map_or("", |it| &it.language)
    }

    pub fn words(&self, profile: &Profile) -> String {
        match self.file.zip(self.line) {
            Some((file, line)) => {
                format!("{}:{line}", scoville_profile::text::file_name(&profile.names.files[file as usize].path))
            }
            None => format!("`{}`", self.function.unwrap_or_default()),
        }
    }

    pub fn cause(&self, profile: &Profile, code: &'static str, share: f64, evidence: String, fix: String) -> Cause {
        let site = self.place(profile).map(|place| Site::of(profile, place)).unwrap_or_default();
        let [file, function, source] = [site.file, site.function, site.text].map(|text| text.map(str::to_owned));
        Cause { code, file, line: site.line, function, source, share, evidence, fix, ..Cause::default() }
    }
}

/// Weight by a key.
pub struct Shares<K>(BTreeMap<K, u64>);

impl<K> Default for Shares<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Shares<K> {
    pub fn add(&mut self, key: K, weight: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(weight);
    }

    pub fn of(&self, key: &K) -> u64 {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, u64)> {
        self.0.iter().map(|(key, &weight)| (key, weight))
    }

    pub fn total(&self) -> u64 {
        self.0.values().fold(0, |sum, weight| weight.saturating_add(sum))
    }

    pub fn within(&self, range: impl std::ops::RangeBounds<K>) -> u64 {
        self.0.range(range).fold(0, |sum, (_, weight)| weight.saturating_add(sum))
    }

    pub fn heaviest(&self) -> Option<(&K, u64)> {
        self.iter().max_by_key(|&(_, weight)| weight)
    }
}

impl<K: Ord> FromIterator<(K, u64)> for Shares<K> {
    fn from_iter<I: IntoIterator<Item = (K, u64)>>(parts: I) -> Self {
        let mut shares = Self::default();
        parts.into_iter().for_each(|(key, weight)| shares.add(key, weight));
        shares
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}
