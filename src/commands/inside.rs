//! `scoville attach --from-inside`: records the process that started it, for the packages of Python, Ruby and Julia.
//!
//! The two talk in lines of JSON, over scoville's standard input and output:
//!
//! 1. scoville leaves its parent, and says `{"pid"}`. The program lets that process read it, and answers `{}`.
//! 2. scoville says `{"library", "channel"}`. The program loads the one, and gives it the other.
//! 3. The program says `{"began_ns"}`, by the monotonic clock, when the library runs. The profile begins there.
//! 4. The program says `{"cells"}` when it has stopped the library. The recording ends with the first byte.
//! 5. scoville says `{"path", "text"}`, and ends. Any other line is a message for the user.

use super::recording;
use crate::console::{self, Stream};
use crate::options::{Recording, Showing};
use anyhow::{Context, Result};
use scoville_profile::text::from_path;
use scoville_record::Target;
use scoville_report::json::to_line;
use scoville_symbolize::Cell;
use serde_json::{Value, json};
use std::io::{BufRead, stdin};
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

fn hear() -> Option<Value> {
    serde_json::from_str(&stdin().lock().lines().next()?.ok()?).ok()
}

fn cells(message: &Value) -> Vec<Cell> {
    let cell = |cell: &Value| {
        Some(Cell {
            file: cell["file"].as_str()?.into(),
            name: cell["name"].as_str()?.into(),
            lines_before: cell["lines_before"].as_u64()?.try_into().ok()?,
            text: cell["text"].as_str().map(Into::into),
        })
    };
    message["cells"].as_array().into_iter().flatten().filter_map(cell).collect()
}

pub fn main(pid: u32, options: &Recording, showing: &Showing) -> Result<()> {
    if options.continuous.is_given() {
        anyhow::bail!(crate::arguments::Misuse(
            "--every and --push are for `scoville run` and `scoville attach`".into()
        ));
    }
    let request = recording::request(Target::Guest(pid), options, showing)?;
    #[cfg(target_os = "linux")]
    scoville_record::leave_parent().context("cannot start a process")?;
    Stream::Out.print(&to_line(&json!({"pid": std::process::id()})))?;
    hear().context("the program went away")?;
    let mut running = scoville_record::Recording::start(request, console::say)?;
    let [library, channel_path] = running.agent_paths().context("the agent did not start")?;
    Stream::Out.print(&to_line(&json!({"library": library, "channel": channel_path})))?;

    let ((sender, heard), begin, stop) = (channel(), running.starter(), running.stopper());
    let listen = move || {
        begin(hear().and_then(|message| message["began_ns"].as_u64()).unwrap_or(0));
        // The program now waits for us, which is no part of its time. Its going away ends the recording too.
        let _ = stdin().lock().fill_buf();
        stop();
        sender.send(hear())
    };
    std::thread::Builder::new().spawn(listen).context("cannot start a thread")?;
    while running.advance(console::say) {}
    // `--duration` may end the recording before the block ends.
    let last_words = loop {
        match heard.recv_timeout(Duration::from_millis(100)) {
            Err(RecvTimeoutError::Timeout) if Path::new(&format!("/proc/{pid}")).exists() => {}
            message => break message.ok().flatten(),
        }
    };
    running.name_cells(cells(&last_words.unwrap_or_default()));
    let recorded = running.finish(&|_, _, _| ());
    let path = recorded.path.as_deref().filter(|_| !recorded.has_failed);
    let path = path.map(|path| from_path(&std::path::absolute(path).unwrap_or(path.into())));
    let (text, _) = recording::present(recorded, options, showing, Stream::Out);
    let text = anstream::adapter::strip_str(&text).to_string();
    Stream::Out.print(&to_line(&json!({"path": path, "text": text})))?;
    Ok(())
}
