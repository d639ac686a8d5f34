//! Whether the two commands print the same.

use crate::{NEW, OLD, Side};
use scoville_profile::Finding;

/// What one run wrote to standard output.
pub struct Output {
    pub checksum: u32,
    pub start: String,
}

struct Seen {
    first: Output,
    varies: bool,
    /// Even without its numbers, among which may be times and ids.
    words_vary: bool,
}

fn words(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|it| it.is_alphabetic())
}

#[derive(Default)]
pub struct Outputs([Option<Seen>; 2]);

impl Outputs {
    pub fn add(&mut self, side: Side, output: Output) {
        match &mut self.0[side] {
            Some(seen) => {
                seen.varies |= seen.first.checksum != output.checksum;
                seen.words_vary |= words(&seen.first.start).ne(words(&output.start));
            }
            unseen => *unseen = Some(Seen { first: output, varies: false, words_vary: false }),
        }
    }

    /// Output that differs from run to run of one command shows nothing. The finding quotes none, as it may be published.
    pub fn finding(&self) -> Option<Finding> {
        let (old, new) = (self.0[OLD].as_ref()?, self.0[NEW].as_ref()?);
        let (texts, is_steady) = ([&old.first.start, &new.first.start], !(old.varies || new.varies));
        let differ = |old: &str, new: &str| if is_steady { old != new } else { words(old).ne(words(new)) };
        let is_different = match is_steady {
            true => old.first.checksum != new.first.checksum,
            false => !(old.words_vary || new.words_vary) && differ(texts[OLD], texts[NEW]),
        };
        let first = texts[OLD].lines().zip(texts[NEW].lines()).position(|(old, new)| differ(old, new));
        let place = first.map(|index| format!(", first on line {}", index + 1)).unwrap_or_default();
        let message = format!("The output of the two commands differs{place}, so they may not do the same work.");
        is_different.then(|| Finding::new("different-output", message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(runs: [&[&str]; 2]) -> Option<String> {
        let mut outputs = Outputs::default();
        for (side, texts) in runs.into_iter().enumerate() {
            for text in texts {
                outputs.add(side, Output { checksum: text.bytes().map(u32::from).sum(), start: (*text).to_owned() });
            }
        }
        outputs.finding().map(|finding| finding.message)
    }

    #[test]
    fn only_what_is_steady_on_both_sides_can_differ() {
        assert!(message([&["a\n1", "a\n1"], &["a\n2", "a\n2"]]).unwrap().contains("line 2"));
        assert!(message([&["ok 0.3 s", "ok 0.4 s"], &["failed 0.1 s", "failed 0.2 s"]]).unwrap().contains("line 1"));
        assert_eq!(message([&["ok 0.3 s", "ok 0.4 s"], &["ok 0.1 s", "ok 0.2 s"]]), None);
        assert_eq!(message([&["/tmp/abc", "/tmp/xyz"], &["/tmp/def", "/tmp/ghi"]]), None);
    }
}
