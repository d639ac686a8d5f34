//! The requests that wait for the server, and the thread that sends them.

use crate::server::{Failure, Server};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Past either, the oldest request is dropped.
const MOST_BYTES: usize = 8 << 20;
const MOST_REQUESTS: usize = 256;
const FIRST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// Pyroscope refuses a profile that is an hour old.
const LONGEST_WAIT: Duration = Duration::from_secs(55 * 60);
const MOST_TRIES: u32 = 10;
const LAST_CHANCE: Duration = Duration::from_secs(5);
/// Pyroscope takes 4 MB a second, counted after it has unpacked them to about four times this.
const BYTES_PER_SECOND: f64 = 500e3;

/// What became of the profiles.
#[derive(Clone, Default)]
pub struct Tally {
    pub server: String,
    pub sent: u64,
    pub dropped: u64,
    pub last_failure: Option<String>,
}

struct Request {
    body: Vec<u8>,
    queued: Instant,
    /// How often the server has answered that it should come again.
    tries: u32,
}

impl Request {
    fn new(body: Vec<u8>) -> Self {
        Self { body, queued: Instant::now(), tries: 0 }
    }
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Request>,
    is_sending: bool,
    has_thread: bool,
    is_closing: bool,
    tally: Tally,
}

struct Shared {
    server: Server,
    warn: fn(&str),
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone)]
pub struct Queue(Arc<Shared>);

impl State {
    fn trim(&mut self) {
        let mut bytes: usize = self.waiting.iter().map(|request| request.body.len()).sum();
        while let Some(Request { body, queued, .. }) = self.waiting.front()
            && (bytes > MOST_BYTES || self.waiting.len() > MOST_REQUESTS || queued.elapsed() > LONGEST_WAIT)
        {
            bytes -= body.len();
            self.waiting.pop_front();
            self.tally.dropped += 1;
        }
    }
}

impl Queue {
    pub fn new(server: Server, warn: fn(&str)) -> Self {
        let state = State { tally: Tally { server: server.name(), ..Tally::default() }, ..State::default() };
        Self(Arc::new(Shared { server, warn, state: Mutex::new(state), changed: Condvar::new() }))
    }

    pub fn add(&self, body: Vec<u8>) {
        let mut state = self.0.lock();
        state.waiting.push_back(Request::new(body));
        state.trim();
        if !state.has_thread {
            let shared = self.0.clone();
            match std::thread::Builder::new().name("push".into()).spawn(move || shared.send_forever()) {
                Ok(_) => state.has_thread = true,
                Err(error) => state.tally.last_failure = Some(format!("scoville cannot start a thread: {error}")),
            }
        }
        self.0.changed.notify_all();
    }

    /// A request that is still under way counts as dropped.
    pub fn close(self) -> Tally {
        let mut state = self.0.lock();
        state.is_closing = true;
        self.0.changed.notify_all();
        let is_busy = |state: &mut State| state.is_sending || !state.waiting.is_empty();
        let (mut state, _) =
            self.0.changed.wait_timeout_while(state, LAST_CHANCE, is_busy).unwrap_or_else(PoisonError::into_inner);
        let left = state.waiting.drain(..).count() as u64 + u64::from(state.is_sending);
        let last_failure = state.tally.last_failure.clone().or((left > 0).then(|| "it took too long".to_owned()));
        Tally { dropped: state.tally.dropped + left, last_failure, ..state.tally.clone() }
    }
}

/// The next rest. It is a little longer by chance, so that many machines do not come back at one moment.
fn back_off(backoff: &mut Duration) -> Duration {
    let rest = std::mem::replace(backoff, LONGEST_REST.min(2 * *backoff));
    rest + rest * u32::from(crate::random_id()[0]) / 1024
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self) -> Option<Request> {
        let state = self.changed.wait_while(self.lock(), |state| state.waiting.is_empty());
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        state.trim();
        state.is_sending = !state.waiting.is_empty();
        state.waiting.pop_front()
    }

    fn send_forever(&self) {
        let (mut backoff, mut was_failing) = (FIRST_REST, false);
        loop {
            let Some(request) = self.take() else { continue };
            let result = self.server.post(&request.body);
            let (mut rest, mut asked) = (Duration::from_secs_f64(request.body.len() as f64 / BYTES_PER_SECOND), None);
            let mut state = self.lock();
            let failure = match result {
                Ok(()) => {
                    (state.tally.sent, backoff) = (state.tally.sent + 1, FIRST_REST);
                    None
                }
                Err(Failure::Refused(cause)) => {
                    state.tally.dropped += 1;
                    Some((cause, "That profile is dropped"))
                }
                Err(Failure::Passing(cause, _)) if request.tries + 1 == MOST_TRIES => {
                    state.tally.dropped += 1;
                    Some((cause, "That profile is dropped"))
                }
                // The fault may be this request's, so it must not hold the others up.
                Err(Failure::Passing(cause, wait)) => {
                    state.waiting.push_back(Request { tries: request.tries + 1, ..request });
                    (rest, asked) = (back_off(&mut backoff), wait);
                    Some((cause, "It will be tried again"))
                }
                Err(Failure::Absent(cause)) => {
                    state.waiting.push_front(request);
                    rest = back_off(&mut backoff);
                    Some((cause, "It will be tried again"))
                }
            };
            state.tally.last_failure =
                failure.as_ref().map(|(cause, _)| cause.clone()).or(state.tally.last_failure.take());
            state.is_sending = false;
            let is_news = !std::mem::replace(&mut was_failing, failure.is_some()) && !state.is_closing;
            drop(state);
            self.changed.notify_all();
            if let Some((cause, result)) = failure.filter(|_| is_news) {
                (self.warn)(&format!("cannot push to {}: {cause}. {result}", self.server.name()));
            }
            self.rest(asked.unwrap_or(rest.min(FIRST_REST)).min(LONGEST_WAIT), rest);
        }
    }

    /// Rests for the longer time, or only for the shorter once the recording has ended.
    fn rest(&self, least: Duration, usual: Duration) {
        std::thread::sleep(least);
        drop(self.changed.wait_timeout_while(self.lock(), usual.saturating_sub(least), |state| !state.is_closing));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_requests_make_room_and_are_counted() {
        let mut state = State::default();
        for (size, count, left) in [(1, 300, MOST_REQUESTS), (1 << 20, 20, 8)] {
            for _ in 0..count {
                state.waiting.push_back(Request::new(vec![0; size]));
                state.trim();
            }
            assert_eq!(state.waiting.len(), left);
        }
        assert_eq!(state.tally.dropped, 320 - 8);
    }
}
