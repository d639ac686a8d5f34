//! A table that tells a small program in the kernel which memory to copy at a sample.
//!
//! The kernel does not walk. It follows the pointers that a walk will follow, and copies what changes as the thread runs
//! on. [`crate::Walker::walk_copy`] then walks that copy, and reads code objects from the process.

/// One of the words that the steps compute with.
pub type Slot = u8;

pub const SLOTS: usize = 16;
pub const ZERO: Slot = 0;
/// For a result that nothing needs.
pub const UNUSED: Slot = 1;
pub const THREAD_POINTER: Slot = 2;
pub(crate) const FIRST_FREE: Slot = 3;

pub const MOST_STEPS: usize = 32;
/// As the next step: all has been copied.
pub const END: u8 = MOST_STEPS as u8;
/// As the next step: the way is not known.
const NOWHERE: u8 = END + 1;
pub const LONGEST_PIECE: u64 = 248;

/// What becomes of the bytes that a step reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Nothing,
    /// The walk reads them from the copy.
    Moving,
    /// The same, and the walk begins at their address.
    Root,
    /// They stay the same while their object lives. If the process has others there later, the object has died.
    Lasting,
}

/// Reads `length` bytes at `(from & !tag_bits) + 8 * index + offset`. Bytes that cannot be read are zeroes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub from: Slot,
    pub tag_bits: u64,
    pub index: Slot,
    pub offset: u64,
    pub length: u64,
    pub keep: Keep,
    pub address_to: Slot,
    /// The words at these offsets within the bytes go to these slots.
    pub loads: [(u64, Slot); 2],
    /// Whether the first slot, less the second, is at most this much.
    pub test: (Slot, Slot, u64),
    /// The next step if the test holds, and if it does not.
    pub next: [u8; 2],
}

impl Step {
    pub(crate) fn read(from: Slot, offset: u64, length: u64, keep: Keep) -> Self {
        let (loads, test) = ([(0, UNUSED); 2], (ZERO, ZERO, 0));
        Self {
            from,
            tag_bits: 0,
            index: ZERO,
            offset,
            length,
            keep,
            address_to: UNUSED,
            loads,
            test,
            next: [NOWHERE; 2],
        }
    }

    pub(crate) fn follow(from: Slot, offset: u64, to: Slot) -> Self {
        Self::read(from, offset, 8, Keep::Nothing).load(0, to)
    }

    pub(crate) fn nothing() -> Self {
        Self::read(ZERO, 0, 0, Keep::Nothing)
    }

    pub(crate) fn load(self, offset: u64, to: Slot) -> Self {
        Self { loads: [(offset, to), self.loads[0]], ..self }
    }

    pub(crate) fn then(self, next: u8) -> Self {
        Self { next: [next; 2], ..self }
    }

    pub(crate) fn branch(self, test: (Slot, Slot, u64), if_so: u8, otherwise: u8) -> Self {
        Self { test, next: [if_so, otherwise], ..self }
    }

    pub(crate) fn if_null(self, slot: Slot, if_so: u8, otherwise: u8) -> Self {
        self.branch((slot, ZERO, 0), if_so, otherwise)
    }
}

/// It begins at step 0. The default one copies only the thread pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route(pub [Step; MOST_STEPS]);

impl Default for Route {
    fn default() -> Self {
        Self([Step::nothing(); MOST_STEPS])
    }
}

impl Route {
    /// A layout that a process has described may be of any size, and then leads nowhere.
    pub(crate) fn set(&mut self, number: u8, step: Step) {
        let fits = step.length <= LONGEST_PIECE && step.loads.iter().all(|&(offset, _)| offset <= LONGEST_PIECE - 8);
        self.0[usize::from(number)] = if fits { step } else { Step::nothing() };
    }
}
