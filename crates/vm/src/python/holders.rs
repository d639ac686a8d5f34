//! Finds the holder of a `threading.Lock`, which records none: the one thread that is inside a `with` for it.

use super::dicts;
use super::memo::Memo;
use super::objects::{Kind, Object, Objects};
use super::offsets::TSTATE_INTERP;
use super::roles::{self, Role};
use super::stacks::{Stack, spend};
use super::with_blocks::WithBlocks;
use crate::WalkError;
use crate::error::if_valid;
use crate::fingerprint::Fingerprint;

/// The most threads and frames that one search looks at.
const BUDGET: u32 = 16_384;
/// A search that fails is not repeated for one call in so many of the threads and frames that it looked at.
const STEPS_PER_CALL: u32 = 128;

/// The latest searches. Each reads every thread, and a lock's other waiters should not pay for that again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Searches {
    latest: [(u64, Outcome); 8],
    oldest: usize,
}

#[derive(Clone, Copy, Debug)]
enum Outcome {
    /// It stands for as long as this thread's stack is the same.
    Found(Holder),
    Failed {
        calls_to_skip: u32,
    },
}

impl Default for Outcome {
    fn default() -> Self {
        Self::Failed { calls_to_skip: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Holder {
    tstate: u64,
    pthread: u64,
    /// The fingerprint of its frames and their positions.
    stack: u64,
}

#[derive(PartialEq)]
enum Claim {
    None,
    /// It is inside a `with` for the lock, but may have released that by hand.
    Doubtful,
    Holds(Holder),
}

impl Searches {
    /// The `pthread_t` of the holder of `lock`, among the threads of the interpreter of `waiter`.
    pub fn holder(&mut self, objects: &Objects, waiter: u64, lock: u64) -> Result<Option<u64>, WalkError> {
        let outcome = self.outcome_for(lock);
        let mut search = Search::new(objects, lock);
        match outcome {
            Outcome::Found(holder) if search.confirms(*holder)? => return Ok(Some(holder.pthread)),
            Outcome::Failed { calls_to_skip: calls @ 1.. } => {
                *calls -= 1;
                return Ok(None);
            }
            _ => {}
        }
        let holder = if_valid(search.only_holder(waiter))?.flatten();
        let calls_to_skip = (BUDGET - search.budget) / STEPS_PER_CALL;
        *outcome = holder.map_or(Outcome::Failed { calls_to_skip }, Outcome::Found);
        Ok(holder.map(|holder| holder.pthread))
    }

    fn outcome_for(&mut self, lock: u64) -> &mut Outcome {
        let index = self.latest.iter().position(|&(known, _)| known == lock).unwrap_or_else(|| {
            let index = self.oldest;
            self.oldest = (index + 1) % self.latest.len();
            self.latest[index] = (lock, Outcome::default());
            index
        });
        &mut self.latest[index].1
    }
}

struct Search<'a> {
    objects: &'a Objects<'a>,
    blocks: WithBlocks<'a>,
    lock: u64,
    budget: u32,
    /// By context manager: whether it stands for the lock.
    managers: Memo<bool, 32>,
    /// By code object: its role, and whether it may release a lock by hand.
    codes: Memo<(Role, bool), 32>,
}

impl<'a> Search<'a> {
    fn new(objects: &'a Objects<'a>, lock: u64) -> Self {
        Self {
            objects,
            blocks: WithBlocks::new(objects),
            lock,
            budget: BUDGET,
            managers: Memo::new(),
            codes: Memo::new(),
        }
    }

    fn only_holder(&mut self, waiter: u64) -> Result<Option<Holder>, WalkError> {
        let Objects { memory, layout, .. } = *self.objects;
        let mut tstate = memory.field(memory.field(waiter, TSTATE_INTERP)?, layout.threads_head)?;
        let mut found = None;
        while tstate != 0 {
            spend(&mut self.budget)?;
            let stack = Stack::of(self.objects, tstate)?;
            let next = stack.next_tstate;
            match self.claim(tstate, stack)? {
                Claim::None => {}
                Claim::Holds(holder) if found.is_none() => found = Some(holder),
                _ => return Ok(None),
            }
            tstate = next;
        }
        // The process runs on, so the holder may have left while the others were read.
        let Some(holder) = found else { return Ok(None) };
        let claim = self.claim(holder.tstate, Stack::of(self.objects, holder.tstate)?)?;
        Ok(match claim {
            Claim::Holds(again) if again.pthread == holder.pthread => Some(again),
            _ => None,
        })
    }

    fn confirms(&mut self, holder: Holder) -> Result<bool, WalkError> {
        let claim = Stack::of(self.objects, holder.tstate).and_then(|stack| self.claim(holder.tstate, stack));
        Ok(if_valid(claim)? == Some(Claim::Holds(holder)))
    }

    fn claim(&mut self, tstate: u64, mut stack: Stack) -> Result<Claim, WalkError> {
        // A copy serves the second pass, which only a thread inside the `with` needs.
        let mut inner = stack;
        let mut fingerprint = Fingerprint::default();
        let entered = loop {
            let Some(frame) = stack.advance(self.objects, &mut self.budget)? else { return Ok(Claim::None) };
            for word in [frame.address, frame.code, frame.position(self.objects)] {
                fingerprint.add(word);
            }
            if self.blocks.any(&frame, |manager| self.stands_for_lock(manager))? {
                break frame.address;
            }
        };
        let mut is_doubtful = false;
        while let Some(frame) = inner.advance(self.objects, &mut self.budget)? {
            let (role, may_release) = self.read_code(frame.code)?;
            if role == Role::ConditionWait && self.stands_for_lock(frame.first_argument(self.objects)?)? {
                return Ok(Claim::None);
            }
            is_doubtful |= may_release;
            if frame.address == entered {
                let holder = Holder { tstate, pthread: stack.pthread, stack: fingerprint.0 };
                return Ok(if is_doubtful { Claim::Doubtful } else { Claim::Holds(holder) });
            }
        }
        Ok(Claim::Doubtful)
    }

    fn read_code(&self, code: u64) -> Result<(Role, bool), WalkError> {
        self.codes.get_or_read(code, || {
            let role = roles::of(self.objects, code)?;
            // Apart from `Condition.wait`, `threading` releases only locks of its own.
            Ok((role, role == Role::Other && roles::may_release(self.objects, code)?))
        })
    }

    /// Whether an object is the lock, or a `Condition` around it.
    fn stands_for_lock(&self, manager: u64) -> Result<bool, WalkError> {
        if manager == self.lock || manager == 0 {
            return Ok(manager != 0);
        }
        self.managers.get_or_read(manager, || {
            let object: Object = self.objects.any(manager)?;
            let is_condition = object.class.kind == Kind::Condition;
            Ok(is_condition && dicts::attribute(self.objects, manager, "_lock")? == Some(self.lock))
        })
    }
}
