//! The pause sampler: stop one running thread with ptrace, copy, resume.
//!
//! [`tracer::Tracer`] does that. Two sources decide which threads it traces. Beside perf events, [`Takeover`]
//! takes each thread over as it starts or proves busy. Without them, [`TraceAll`] traces every thread, and reports
//! what perf events would have.

mod held;
mod once;
mod ptrace;
mod stop;
mod takeover;
mod timer;
mod trace_all;
mod tracee;
mod tracer;
mod transfer;

pub use once::Paused;
pub use takeover::Takeover;
pub use trace_all::TraceAll;
pub use tracer::Tracing;

use scoville_events::Event;
use scoville_profile::Finding;
use std::io;

/// All that is known to be left of a tracer's effects on a program.
fn traced() -> Event {
    let calls = if cfg!(target_arch = "aarch64") {
        "a read or write can return a short count, and a wait can fail with EINTR"
    } else {
        "`sendfile`, `splice` and `recvmsg` can return a short count; a wait starts its time-out again when an ignored signal comes"
    };
    let message = format!(
        "Threads were paused with ptrace, which can change a program: {calls}; a set-user-ID program gains no privilege; \
         and no debugger or LeakSanitizer can attach."
    );
    let fix = "Leave out --sampler, which traces nothing.";
    Event::finding(Finding::new("traced", message).with_fix(fix))
}

/// Whether ptrace is allowed, tried on a child of ours. The thread's end releases the child.
pub fn try_ptrace(child: u32) -> io::Result<()> {
    let thread = std::thread::Builder::new().spawn(move || ptrace::seize(child, false))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
