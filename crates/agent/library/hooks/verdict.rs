//! Decides whether a program that this process starts gets the library.
//!
//! `LD_PRELOAD` names the library only from an exec to the library's own start. In between two execs it is as the
//! user had it, so the program never sees it and cannot pass it on. The hooks put it back, for each new program
//! that `loadable` accepts. They may run in a child of `vfork`, so they keep all that they need on the stack.

use crate::environment::{List, PRELOAD};
use crate::shared::file::Stat;
use crate::shared::layout::{Channel, Refusal};
use crate::shared::status::Status;
use crate::shared::{limit, loadable};
use crate::{channel, sampler, sandbox, start, sys, thread};
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    No,
    OnPath,
}

/// What the program has asked for. No pointer in it has been checked.
#[derive(Clone, Copy)]
pub struct Start {
    pub program: *const c_char,
    pub search: Search,
    pub arguments: List,
    pub environment: List,
}

/// [`Refusal::Missing`] is for a call that will fail, and scoville knows of [`Refusal::Brief`]. Neither is reported.
#[derive(Clone, Copy)]
pub struct Verdict(pub Result<(), Refusal>);

#[inline(never)]
fn check(channel: &Channel, Start { program, search, arguments, environment }: Start) -> Result<(), Refusal> {
    let settings = &channel.settings;
    // A handler that starts a program may have no stack to spare.
    if sampler::is_on_the_programs_signal_stack() {
        return Err(Refusal::TinySignalStack);
    }
    if !sys::is_readable(program as usize) || !arguments.is_readable() || !environment.is_readable() {
        return Err(Refusal::Missing);
    }
    if limit::has_little_memory() {
        return Err(Refusal::Limited);
    }
    // SAFETY: The program passed it as a C string, and it can be read.
    let (program, argument) = (unsafe { CStr::from_ptr(program) }, arguments.entries().nth(1));
    match search {
        Search::No => loadable::check(program, argument, channel)?,
        Search::OnPath => loadable::check_on_path(program, argument, List::own().value(b"PATH="), channel)?,
    }
    if environment.value(PRELOAD).is_some_and(|others| loadable::names_a_sanitizer(others.to_bytes())) {
        return Err(Refusal::Sanitizer);
    }
    let status =
        Status::own().filter(|status| status.sandbox == settings.sandbox.load(Relaxed)).ok_or(Refusal::Sandboxed)?;
    let library = settings.library.each_ref().map(|word| word.load(Relaxed));
    let is_in_reach = Stat::of(channel::library_path()).is_some_and(|file| file.identity == library);
    if status.credentials == settings.credentials.load(Relaxed) && is_in_reach {
        Ok(())
    } else {
        Err(Refusal::OtherUser)
    }
}

impl Verdict {
    pub fn on(start: Start) -> Self {
        start::once();
        let channel = channel::get().filter(|_| !sandbox::look_for_a_filter());
        Self(channel.ok_or(Refusal::Missing).and_then(|channel| check(channel, start)))
    }

    /// Refuses a program that would otherwise get the library.
    pub fn unless(self, is_refused: impl FnOnce() -> bool, refusal: Refusal) -> Self {
        if self.0.is_ok() && is_refused() { Self(Err(refusal)) } else { self }
    }

    /// Calls `start` with the environment that the new program is to have.
    pub fn follow(self, environment: List, start: &mut dyn FnMut(List) -> i32) -> i32 {
        if self.0.is_ok() { environment.with_the_library(start) } else { start(environment) }
    }

    /// Returns whether there was a refusal to tell of.
    pub fn report(self, pid: impl FnOnce() -> u64) -> bool {
        let refusal = self.0.err().filter(|refusal| ![Refusal::Missing, Refusal::Brief].contains(refusal));
        refusal.inspect(|&refusal| thread::report(pid(), refusal)).is_some()
    }
}
