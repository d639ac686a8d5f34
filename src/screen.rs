//! The whole terminal, borrowed for a live view and given back as it was.

use crossterm::event::{self, KeyCode, KeyModifiers};
use crossterm::terminal;
use std::io::{self, Write};
use std::time::Duration;
use unicode_width::UnicodeWidthChar;

/// The second screen, with no cursor, and long lines cut rather than wrapped.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

pub struct Screen(());

pub enum Key {
    Char(char),
    /// Escape or Ctrl-C.
    Cancel,
}

fn send(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
}

impl Screen {
    pub fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self(());
        send(ENTER)?;
        Ok(screen)
    }

    /// The next key that has been pressed already.
    pub fn key(&self) -> io::Result<Option<Key>> {
        while event::poll(Duration::ZERO)? {
            let Some(key) = event::read()?.as_key_press_event() else { continue };
            let is_plain = !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
            match key.code {
                KeyCode::Esc => return Ok(Some(Key::Cancel)),
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(Some(Key::Cancel)),
                KeyCode::Char(character) if is_plain => return Ok(Some(Key::Char(character))),
                _ => {}
            }
        }
        Ok(None)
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

/// Keeps the first columns of a line, and all its colour codes.
fn cut(line: &str, columns: usize) -> String {
    let (mut kept, mut in_code, mut used) = (String::new(), false, 0);
    for character in line.chars() {
        let is_code = in_code || character == '\x1b';
        in_code = is_code && character != 'm';
        if !is_code {
            used += character.width().unwrap_or(0);
        }
        if is_code || used <= columns {
            kept.push(character);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wide_character_takes_two_columns_and_a_colour_none() {
        assert_eq!(super::cut("\x1b[1m計算する\x1b[0m!", 5), "\x1b[1m計算\x1b[0m");
    }
}
