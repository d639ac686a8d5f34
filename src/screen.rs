//! The whole terminal, borrowed for a live view and given back as it was.

use crossterm::terminal;
use std::io::{self, Read, Write};
use std::sync::mpsc::{Receiver, channel};

/// The second screen, with no cursor, and long lines cut rather than wrapped.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

pub struct Screen {
    keys: Receiver<u8>,
}

fn send(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
}

impl Screen {
    pub fn enter() -> io::Result<Self> {
        let (sender, keys) = channel();
        terminal::enable_raw_mode()?;
        let screen = Self { keys };
        send(ENTER)?;
        std::thread::Builder::new().spawn(move || {
            let mut bytes = [0; 64];
            while let Ok(length @ 1..) = io::stdin().read(&mut bytes) {
                // An arrow or function key comes as Escape and some letters, which are no commands.
                let keys = if length > 1 && bytes[0] == 0x1b { &[] } else { &bytes[..length] };
                let _ = keys.iter().try_for_each(|&key| sender.send(key));
            }
        })?;
        Ok(screen)
    }

    pub fn key(&self) -> Option<u8> {
        self.keys.try_recv().ok()
    }

    /// Columns and rows.
    pub fn size(&self) -> (usize, usize) {
        let size = terminal::size().ok().filter(|&(columns, rows)| columns > 0 && rows > 0);
        size.map_or((80, 24), |(columns, rows)| (columns.into(), rows.into()))
    }

    /// Replaces what is shown with as much of `text` as fits.
    pub fn show(&self, text: &str) -> io::Result<()> {
        let (columns, rows) = self.size();
        let mut plain_or_not = anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&io::stdout()));
        plain_or_not.write_all(text.as_bytes())?;
        let text = String::from_utf8_lossy(&plain_or_not.into_inner()).into_owned();
        let lines: Vec<String> =
            text.lines().take(rows).map(|line| format!("\x1b[2K{}", cut(line, columns - 1))).collect();
        send(&format!("\x1b[H{}\x1b[J", lines.join("\r\n")))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = send(LEAVE);
        let _ = terminal::disable_raw_mode();
    }
}

/// Keeps the first characters of a line, and all its colour codes.
fn cut(line: &str, columns: usize) -> String {
    let (mut in_code, mut used) = (false, 0);
    let is_kept = |&c: &char| {
        let is_code = in_code || c == '\x1b';
        in_code = is_code && c != 'm';
        used += usize::from(!is_code);
        is_code || used <= columns
    };
    line.chars().filter(is_kept).collect()
}
