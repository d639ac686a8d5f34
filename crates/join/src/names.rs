//! Linux keeps 15 bytes of a thread's name. A thread that is named after a function, as a test's is, gets the rest back.

use scoville_profile::Profile;
use std::collections::{BTreeMap, BTreeSet};

const KEPT_BYTES: usize = 15;

pub fn complete(profile: &mut Profile) {
    let mut found = BTreeMap::<usize, BTreeSet<&str>>::new();
    for total in &profile.observed {
        let start = &profile.threads[total.thread as usize].name;
        let frames = profile.frames_of(total.stack).take_while(|_| start.len() == KEPT_BYTES);
        let places = frames.flat_map(|frame| &profile.names.frames[frame as usize].places);
        // A test's name is its path without its crate.
        let paths = places.filter_map(|place| profile.names.functions[place.function as usize].name.split_once("::"));
        let outermost = paths.map(|(_, path)| path).filter(|path| path.starts_with(start)).last();
        if let Some(path) = outermost {
            found.entry(total.thread as usize).or_default().insert(path.split("::{").next().unwrap_or(path));
        }
    }
    let only = |(thread, names): (usize, BTreeSet<&str>)| {
        Some((thread, names.first().filter(|_| names.len() == 1)?.to_string()))
    };
    for (thread, name) in found.into_iter().filter_map(only).collect::<Vec<_>>() {
        profile.threads[thread].name = name;
    }
}
