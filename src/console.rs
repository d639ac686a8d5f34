//! Writing to the user. Colour reaches only a terminal, and NO_COLOR turns it off.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use scoville_profile::text::printable;
use scoville_symbolize::Progress;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    /// How wide a summary may be.
    pub fn columns(self) -> usize {
        self.width().map_or(100, |columns| columns.min(140))
    }

    /// The terminal's, or else what COLUMNS says.
    pub fn width(self) -> Option<usize> {
        let is_terminal = match self {
            Self::Out => io::stdout().is_terminal(),
            Self::Err => io::stderr().is_terminal(),
        };
        let of_terminal = || is_terminal.then(crossterm::terminal::size)?.ok().map(|(columns, _)| columns.into());
        let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        of_terminal().filter(|&columns| columns > 0).or(given).map(|columns: usize| columns.max(40))
    }

    /// A reader that has stopped reading, as `head` does, is no failure.
    pub fn print(self, text: &str) -> io::Result<()> {
        let written = match self {
            Self::Out => anstream::stdout().write_all(text.as_bytes()),
            Self::Err => anstream::stderr().write_all(text.as_bytes()),
        };
        written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    }
}

/// One line on stderr.
pub fn say(line: &str) {
    let _ = Stream::Err.print(&format!("scoville: {}\n", printable(line)));
}

/// Runs some naming, and shows how far it is once it has taken a second.
pub fn with_progress<T>(work: impl FnOnce(Progress) -> T) -> T {
    let bar = ProgressBar::hidden();
    let (done, is_done) = channel::<()>();
    std::thread::scope(|scope| {
        let bar = &bar;
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            if is_done.recv_timeout(Duration::from_secs(1)) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            if !io::stderr().is_terminal() {
                return say("still naming functions and lines");
            }
            bar.set_style(
                ProgressStyle::with_template("{spinner} naming functions and lines: {pos}/{len} {wide_msg}")
                    .unwrap_or(ProgressStyle::default_spinner()),
            );
            bar.set_draw_target(ProgressDrawTarget::stderr());
            while is_done.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let result = work(&|finished, total, name| {
            bar.set_length(total as u64);
            bar.set_position(finished as u64);
            bar.set_message(printable(name).into_owned());
        });
        drop(done);
        result
    })
}
