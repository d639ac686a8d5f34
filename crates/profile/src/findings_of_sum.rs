//! The findings of several profiles, each once.

use crate::{Finding, Numbered};

#[derive(Default)]
pub struct FindingsOfSum {
    /// For a window's finding, without its figures.
    kinds: Numbered<Finding>,
    /// The latest of each kind, and whether its figures are those of one window only.
    found: Vec<(Finding, bool)>,
}

impl FindingsOfSum {
    pub fn add(&mut self, finding: &Finding, is_of_window: bool) {
        let is_kept = |character: &char| !(is_of_window && character.is_ascii_digit());
        let kind = Finding { message: finding.message.chars().filter(is_kept).collect(), ..finding.clone() };
        match self.found.get_mut(self.kinds.id(kind) as usize) {
            Some((known, is_partial)) => (*is_partial, *known) = (*is_partial || known != finding, finding.clone()),
            None => self.found.push((finding.clone(), is_of_window && finding.message.contains('%'))),
        }
    }

    pub fn finish(self) -> Vec<Finding> {
        let mark = |(finding, is_partial): (Finding, bool)| match is_partial {
            true => Finding { message: format!("In one window: {}", finding.message), ..finding },
            false => finding,
        };
        self.found.into_iter().map(mark).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_figure_is_not_given_for_the_whole() {
        let mut sum = FindingsOfSum::default();
        for message in ["18% spins", "libz.so.1 has no lines", "39% spins", "libz.so.1 has no lines"] {
            sum.add(&Finding::new("some", message), true);
        }
        let messages: Vec<String> = sum.finish().into_iter().map(|finding| finding.message).collect();
        assert_eq!(messages, ["In one window: 39% spins", "libz.so.1 has no lines"]);
    }
}
