//! From a command as the user typed it to a program and its arguments.

use crate::arguments::Misuse;
use scoville_profile::Finding;
use std::ffi::OsString;

const DEFAULT_SHELL: &str = if cfg!(windows) { "cmd.exe" } else { "sh" };

fn split(text: &str) -> Result<Vec<String>, Misuse> {
    // A backslash separates folders there.
    match shlex::split(&if cfg!(windows) { text.replace('\\', "\\\\") } else { text.to_owned() }) {
        None => Err(Misuse(format!("`{text}` ends inside a quotation; close the quote"))),
        Some(words) if words.is_empty() => Err(Misuse("a command is empty; give each as one quoted argument".into())),
        Some(words) => Ok(words),
    }
}

pub fn is_direct(shell: Option<&str>) -> bool {
    shell.is_none_or(|shell| shell == "none")
}

pub fn of(command: &str, shell: Option<&str>) -> Result<Vec<OsString>, Misuse> {
    let words = match shell.filter(|_| !is_direct(shell)) {
        None => split(command)?,
        Some(shell) => {
            let mut words = split(if shell == "default" { DEFAULT_SHELL } else { shell })?;
            let flag = if words[0].trim_end_matches(".exe") == "cmd" { "/C" } else { "-c" };
            words.extend([flag.to_owned(), command.to_owned()]);
            words
        }
    };
    Ok(words.into_iter().map(OsString::from).collect())
}

/// For a command that runs directly, though it was written for a shell.
pub fn lack_of_shell(words: &[OsString]) -> Option<Finding> {
    let is_operator = |word: &&OsString| {
        ["|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1", ">/dev/null"].iter().any(|it| word == it)
    };
    let operator = words.iter().find(is_operator)?.display();
    let finding = Finding::new("no-shell", format!("No shell ran the commands, so `{operator}` was only an argument."));
    Some(finding.with_fix("Give --shell sh."))
}
