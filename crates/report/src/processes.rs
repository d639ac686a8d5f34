//! Processes, told apart by their command lines.

use crate::fit;
use scoville_profile::Thread;
use scoville_profile::text::{file_name, printable};
use std::path::Path;

/// As a shell would take it. `None` for a process that ended before it could be read.
pub fn command(main_thread: &Thread) -> Option<String> {
    let words = main_thread.command.split('\0');
    (!main_thread.command.is_empty()).then(|| words.map(quoted).collect::<Vec<_>>().join(" "))
}

pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,+@%".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The arguments that look like files. Those after an option come last, since they may be its value and no input.
pub fn files(main_thread: &Thread) -> Vec<&str> {
    let words: Vec<&str> = main_thread.command.split('\0').collect();
    let is_file = |word: &str| !word.starts_with('-') && !word.contains(' ') && Path::new(word).extension().is_some();
    let mut pairs: Vec<&[&str]> = words.windows(2).filter(|pair| is_file(pair[1])).collect();
    pairs.sort_by_key(|pair| pair[0].starts_with('-'));
    pairs.into_iter().map(|pair| pair[1]).collect()
}

/// The command within so many columns. If it is longer, the program and its first file stand for it.
pub fn gist(main_thread: &Thread, columns: usize) -> String {
    let Some((program, arguments)) = main_thread.command.split_once('\0') else {
        let name = Some(&main_thread.command).filter(|command| !command.is_empty());
        return fit::start(&printable(name.map_or(&main_thread.process_name, |name| file_name(name))), columns);
    };
    let program = printable(file_name(program));
    let whole = format!("{program} {}", printable(&arguments.split('\0').map(quoted).collect::<Vec<_>>().join(" ")));
    match files(main_thread).first().filter(|_| fit::width(&whole) > columns) {
        Some(file) => {
            let room = columns.saturating_sub(fit::width(&program) + 3).max(12);
            fit::start(&format!("{program} … {}", fit::path(&printable(file), room)), columns)
        }
        None => fit::start(&whole, columns),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_command_keeps_its_input() {
        let line = "/usr/lib/gcc/cc1 -quiet -MD .deps/a.d -imultiarch x86_64-linux-gnu src/slow.c -o /tmp/cc.s";
        let thread = Thread { command: line.replace(' ', "\0"), ..Thread::default() };
        assert_eq!(gist(&thread, 40), "cc1 … src/slow.c");
        assert_eq!(gist(&thread, 100), line["/usr/lib/gcc/".len()..]);
    }

    #[test]
    fn a_word_with_a_space_stays_one_word() {
        let thread = Thread { command: "sh\0-c\0echo 'a'".into(), ..Thread::default() };
        assert_eq!(command(&thread).unwrap(), r"sh -c 'echo '\''a'\'''");
    }
}
