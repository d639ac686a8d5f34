//! What scoville asks a runtime while a program runs.

use crate::{Command, Detection, LaunchSettings, Scheduler, Subjects};
use scoville_binary::{FrameTable, Image};
use scoville_events::JitRegistry;
use std::rc::Rc;
use std::sync::Arc;

pub trait Recording {
    /// What it needs in the environment of a command, or with none what it needs of a process that is running.
    fn launch_settings(&self, _command: Option<&Command>) -> Option<Box<dyn LaunchSettings>> {
        None
    }

    /// Whether a binary that a process has mapped holds its interpreter or its JIT. Every binary is asked about.
    fn detect(&self, _image: &Image) -> Option<Detection> {
        None
    }

    /// Whether the binary holds a JIT that describes its code to gdb, through a symbol that is not exported.
    fn hides_gdb_descriptor(&self, _image: &Image) -> bool {
        false
    }

    /// Where its JIT keeps code that it has not described, as the binary counts.
    fn jit_registry(&self, _image: &Image) -> Option<JitRegistry> {
        None
    }

    /// How to unwind this binary, if that is its own and does without the usual tables.
    fn frame_table(&self, _image: &Arc<Image>) -> Option<Box<dyn FrameTable>> {
        None
    }

    /// What runs its tasks, if this binary holds that. Only a binary that it has detected is asked about.
    fn scheduler(&self, _image: &Arc<Image>) -> Option<Rc<dyn Scheduler>> {
        None
    }

    /// What its compiler or its interpreter works on, if this binary holds those.
    fn subjects(&self, _image: &Arc<Image>) -> Option<Rc<dyn Subjects>> {
        None
    }

    /// What to say of the objects that it hands out from pools of its own, when the heap is counted.
    fn objects(&self) -> Option<Objects> {
        None
    }
}

/// Each limit is a message and its fix.
pub struct Objects {
    /// As the agent names it.
    pub language: &'static str,
    /// The limit where the agent counts them one by one, and where it does not.
    pub counted: Option<(&'static str, &'static str)>,
    pub uncounted: (&'static str, &'static str),
}
