//! The observations as changes of what each thread is doing. Spinning is waiting.

use scoville_profile::{Fact, Observation, Profile, SampleType, StackId, State, ThreadId, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Unborn,
    Working,
    Ready,
    Blocked,
    Spinning,
    /// It works and waits by turns, too quickly to follow.
    Switching,
    Ended,
}

#[derive(Clone, Copy)]
pub struct Change {
    pub time_ns: u64,
    pub thread: ThreadId,
    pub news: News,
}

#[derive(Clone, Copy)]
pub enum News {
    /// [`Activity::Blocked`] may follow itself: the thread has then run in between.
    Now(Activity),
    ProcessEnded,
    /// A look at its present wait.
    Seen(StackId, Wait),
    /// It has no CPU yet.
    WokenBy(ThreadId),
}

#[derive(Clone, Copy)]
struct Thread {
    activity: Activity,
    off_since_ns: u64,
}

pub struct Changes {
    threads: Vec<Thread>,
    /// By stack.
    is_spinning: Vec<Option<bool>>,
}

impl Changes {
    pub fn new(profile: &Profile) -> Self {
        let unborn = Thread { activity: Activity::Unborn, off_since_ns: u64::MAX };
        Self { threads: vec![unborn; profile.threads.len()], is_spinning: vec![None; profile.stacks.len()] }
    }

    pub fn of(
        &mut self,
        &Observation { time_ns, thread, stack, fact }: &Observation,
        profile: &Profile,
    ) -> Option<Change> {
        use Activity::*;
        let (own, change) = (&mut self.threads[thread as usize], |news| Some(Change { time_ns, thread, news }));
        let activity = match (fact, own.activity) {
            (Fact::Exited { ends_process: true }, _) => {
                own.activity = Ended;
                return change(News::ProcessEnded);
            }
            (_, Ended) => return None,
            (Fact::Exited { .. }, _) => Ended,
            (Fact::WokenBy(waker), Blocked) => return change(News::WokenBy(waker)),
            (Fact::Waiting(wait), Switching) => return change(News::Seen(stack, wait)),
            (Fact::Waiting(wait), _) if own.off_since_ns == time_ns.saturating_sub(wait.waited_ns) => {
                own.activity = Blocked;
                return change(News::Seen(stack, wait));
            }
            (Fact::Switched(State::Running | State::Ready | State::Switching), Spinning) => return None,
            (Fact::Switched(State::Running), _) => Working,
            (Fact::Switched(State::Ready) | Fact::Paused, _) => Ready,
            (Fact::Switched(State::Blocked), _) => Blocked,
            (Fact::Switched(State::Switching), _) => Switching,
            (Fact::Sampled { sample_type: SampleType::Cpu, count: 1.., .. }, Unborn | Working | Spinning) => {
                let is_spinning =
                    self.is_spinning.get_mut(stack as usize)?.get_or_insert_with(|| profile.is_spinning(stack));
                if *is_spinning { Spinning } else { Working }
            }
            _ => return None,
        };
        let is_news = std::mem::replace(&mut own.activity, activity) != activity || activity == Blocked;
        if matches!(fact, Fact::Switched(_)) {
            own.off_since_ns = if matches!(activity, Blocked | Ready) { time_ns } else { u64::MAX };
        }
        is_news.then(|| change(News::Now(activity)))?
    }
}
