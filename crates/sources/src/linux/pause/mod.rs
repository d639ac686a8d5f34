//! The pause sampler: stop one running thread with ptrace, copy, resume.
//!
//! [`tracer::Tracer`] does that. Two sources decide which threads it traces. Beside perf events, [`Takeover`]
//! takes single threads over as they prove busy. Without them, [`TraceAll`] traces every thread, and reports
//! what perf events would have.

mod maps;
mod ptrace;
mod stop;
mod takeover;
mod timer;
mod trace_all;
mod tracee;
mod tracer;

pub use takeover::Takeover;
pub use trace_all::TraceAll;
pub use tracer::Tracing;

use std::io;

/// Whether ptrace is allowed, tried on a child of ours. The thread's end releases the child.
pub fn try_ptrace(child: u32) -> io::Result<()> {
    let thread = std::thread::Builder::new().spawn(move || ptrace::seize(child, false))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
