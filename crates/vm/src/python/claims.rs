//! What one thread's stack says about one `threading.Lock`.
//!
//! A thread that is inside `with lock` has taken it, and holds it unless something has released it by hand.
//! Code that is still on the stack can be asked about that. A function that has returned leaves no trace.

use super::dicts;
use super::frames::STACK_REF_TAG_BITS;
use super::memo::Memo;
use super::objects::Objects;
use super::roles::{self, Role};
use super::stacks::Stack;
use super::with_blocks::{WithBlock, WithBlocks};
use crate::WalkError;
use crate::fingerprint::Fingerprint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holder {
    pub tstate: u64,
    pub pthread: u64,
    /// The fingerprint of its frames and their positions, from the `with` inwards.
    stack: u64,
}

#[derive(PartialEq)]
pub enum Claim {
    None,
    /// It is inside a `with` for the lock, but may have released that by hand.
    Doubtful,
    Holds(Holder),
}

pub struct Claims<'a> {
    objects: &'a Objects<'a>,
    blocks: WithBlocks<'a>,
    lock: u64,
    /// By context manager: whether it is a `Condition` around the lock.
    conditions: Memo<bool, 32>,
    /// By code object.
    roles: Memo<Role, 32>,
}

impl<'a> Claims<'a> {
    pub fn new(objects: &'a Objects<'a>, lock: u64) -> Self {
        Self { objects, blocks: WithBlocks::new(objects), lock, conditions: Memo::new(), roles: Memo::new() }
    }

    /// It costs much less than [`Self::of`], and rules out most threads.
    pub fn is_inside(&self, mut stack: Stack, budget: &mut u32) -> Result<bool, WalkError> {
        while let Some(frame) = stack.advance(self.objects, budget)? {
            if self.blocks.any(&frame, |block| self.takes_lock(block))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn of(&self, tstate: u64, budget: &mut u32) -> Result<Claim, WalkError> {
        let objects = self.objects;
        let mut stack = Stack::of(objects, tstate)?;
        let (mut fingerprint, mut is_doubtful) = (Fingerprint::default(), false);
        while let Some(frame) = stack.advance(objects, budget)? {
            for word in [frame.address, frame.code, frame.position(objects)] {
                fingerprint.add(word);
            }
            match self.role(frame.code)? {
                Role::ConditionWait if self.wraps_lock(frame.first_argument(objects)?)? => return Ok(Claim::None),
                // These touch only locks of their own.
                Role::ConditionWait | Role::Join => {}
                Role::Threading | Role::Other => is_doubtful |= roles::names(objects, frame.code, "release")?,
            }
            let has_entered = self.blocks.any(&frame, |block| {
                let takes_lock = self.takes_lock(block)?;
                is_doubtful |= !takes_lock && self.may_have_released(block)?;
                Ok(takes_lock)
            })?;
            if has_entered {
                let holder = Holder { tstate, pthread: stack.pthread, stack: fingerprint.0 };
                return Ok(if is_doubtful { Claim::Doubtful } else { Claim::Holds(holder) });
            }
        }
        Ok(Claim::None)
    }

    fn role(&self, code: u64) -> Result<Role, WalkError> {
        self.roles.get_or_read(code, || roles::of(self.objects, code))
    }

    fn takes_lock(&self, WithBlock { manager, exit_code }: WithBlock) -> Result<bool, WalkError> {
        let Some(exit_code) = exit_code else { return Ok(manager == self.lock) };
        // Any class may have a `_lock`, but only `threading`'s is known to hold it throughout a `with`.
        Ok(self.role(exit_code)? == Role::Threading && self.wraps_lock(manager)?)
    }

    fn wraps_lock(&self, condition: u64) -> Result<bool, WalkError> {
        self.conditions
            .get_or_read(condition, || Ok(dicts::attribute(self.objects, condition, "_lock")? == Some(self.lock)))
    }

    /// Whether a block may be a `with unlocked(lock)`, written as a class or with `contextlib.contextmanager`.
    fn may_have_released(&self, WithBlock { manager, exit_code }: WithBlock) -> Result<bool, WalkError> {
        let objects = self.objects;
        let Some(exit_code) = exit_code else { return Ok(false) };
        if roles::names(objects, exit_code, "acquire")? {
            return Ok(true);
        }
        let Some(generator) = dicts::attribute(objects, manager, "gen")? else { return Ok(false) };
        // From 3.12 only `gi_iframe` has the code, in its first field.
        let gi_code = match objects.offsets.minor {
            9 => 16,
            10 => 8,
            11 => 0,
            _ => 56,
        };
        roles::names(objects, objects.field(generator, gi_code)? & !STACK_REF_TAG_BITS, "release")
    }
}
