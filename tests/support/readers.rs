//! Runs the Node.js programs that read what scoville writes.

use crate::support::{Scratch, installed, on_path, output_of, text};
use std::path::Path;
use std::process::Command;

/// What `tests/readers/SCRIPT` prints when run in this folder. `None` if a tool is missing.
#[track_caller]
pub fn read_with(script: &str, scratch: &Scratch, arguments: &[&str]) -> Option<String> {
    let mut node = Command::new(installed("node/bin/node")?);
    node.env("NODE_PATH", installed("npm/node_modules")?).env("CHROMIUM", on_path("chromium")?);
    node.env("FIREFOX", on_path("firefox-esr")?);
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/readers").join(script)).args(arguments);
    Some(text(&output_of(node.current_dir(scratch.path("."))).stdout))
}
