//! A real terminal to type into and read.

use super::{Scratch, text, wait_until};

/// A tmux server of the test's own.
pub struct Terminal<'s>(pub &'s Scratch);

impl Terminal<'_> {
    pub fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        text(
            &tmux
                .args(["-f", "/dev/null", "-S", "tmux.socket"])
                .args(arguments)
                .env("SHELL", "/bin/sh")
                .output()
                .unwrap()
                .stdout,
        )
    }

    #[track_caller]
    pub fn wait_for(&self, part: &str) {
        wait_until(&format!("the screen shows {part}"), || self.tmux(&["capture-pane", "-p"]).contains(part));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
