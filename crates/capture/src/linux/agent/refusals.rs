//! Tells the user why the agent is not in a program, and what is missing for it.

use scoville_agent::Refusal;
use scoville_profile::Finding;

/// It follows the program's name.
pub fn describe(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::Missing | Refusal::Unreadable => "could not be looked at before it started",
        Refusal::Static => "is statically linked",
        Refusal::Foreign => "is 32-bit, or has another C library than scoville",
        Refusal::Sanitizer => "has a sanitizer, such as AddressSanitizer or ThreadSanitizer",
        Refusal::Privileged => "is set-user-ID or set-group-ID",
        Refusal::OtherUser => "runs as another user, or with other capabilities",
        Refusal::Sandboxed => "is traced, or is in a sandbox or a namespace of its own",
        Refusal::TinySignalStack => "uses a signal stack that may be too small for the agent",
        Refusal::Limited => "has a limit on its memory or its pending signals that leaves little room for the agent",
        Refusal::Loader => "is started through a dynamic loader that is not scoville's, or that is given options",
        Refusal::Intercepted => "is started by a call that another preloaded library stands in front of",
        Refusal::RawSignals => "resets or blocks the agent's signal by a raw system call",
        Refusal::Brief => "had ended within milliseconds at each of its earlier starts",
    }
}

/// Why a process has no agent.
#[derive(Clone, Copy)]
pub struct Reason {
    pub refusal: Refusal,
    /// It is about an ancestor.
    pub is_inherited: bool,
}

/// `obstacle` holds for every program. `loss` is what the profile lacks.
pub fn finding(name: &str, obstacle: Option<&str>, reason: Option<Reason>, loss: &str) -> Finding {
    let cause = match (obstacle, reason) {
        (Some(obstacle), _) => obstacle.to_owned(),
        (None, Some(Reason { refusal, is_inherited: false })) => {
            format!("it, or a program that it replaced, {}", describe(refusal))
        }
        (None, Some(Reason { refusal, is_inherited: true })) => {
            format!("a program that started it {}", describe(refusal))
        }
        (None, None) => "it was started in a way that the agent does not follow".to_owned(),
    };
    let fix = if obstacle.is_some() {
        "Use `--sampler pause`, which can change what a program does."
    } else if reason.is_some_and(|reason| reason.refusal == Refusal::Brief) {
        "Use `--sampler agent`, which loads it into every program."
    } else if reason.is_none_or(|reason| reason.is_inherited) {
        "Put scoville directly in front of it, after any wrapper."
    } else {
        "Put scoville after any wrapper of that kind. Or use `--sampler pause`, which can change what a program does."
    };
    Finding::new("agent-unavailable", format!("The agent does not sample a process named {name}, so {loss}: {cause}."))
        .with_fix(fix)
}

/// For a process that has the agent in its main thread.
pub fn for_other_threads(name: &str, loss: &str) -> Finding {
    let message = format!(
        "The agent does not sample every thread of {name}. For such a thread, {loss}: it was not made by \
         `pthread_create`, or there are more threads than `ulimit -i` leaves room for."
    );
    Finding::new("agent-unavailable", message)
}
