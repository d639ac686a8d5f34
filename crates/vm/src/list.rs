//! Follows a linked list in the process.

use crate::{Memory, WalkError};

/// More frames or threads than this means that a list has a cycle.
pub const MOST_LINKS: usize = 200_000;

pub struct List<'a> {
    memory: &'a dyn Memory,
    /// The offset of the link within each member.
    link: u64,
    member: u64,
    count: usize,
}

impl<'a> List<'a> {
    pub fn new(memory: &'a dyn Memory, first: u64, link: u64) -> Self {
        Self { memory, link, member: first, count: 0 }
    }

    /// The next member, or `None` at a null link. A member's link is read only when its successor is asked for.
    pub fn advance(&mut self) -> Result<Option<u64>, WalkError> {
        if self.count == MOST_LINKS {
            return Err(WalkError::TooDeep);
        }
        if self.count > 0 && self.member != 0 {
            self.member = self.memory.field(self.member, self.link)?;
        }
        self.count += 1;
        Ok(if self.member == 0 { None } else { Some(self.member) })
    }
}
