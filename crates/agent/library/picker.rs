//! Chooses the blocks whose stacks are sent.
//!
//! A thread's bytes are cut into intervals, and one random byte of each is picked. Every byte has the same chance, and
//! a line that allocates many blocks in a row is right to within one interval.

/// All zeroes is a picker that has not begun.
pub struct Picker {
    random: u64,
    /// The bytes up to and with the next picked one, and those that are then left of its interval.
    until_pick: u32,
    after_pick: u32,
    interval: u32,
}

pub enum Pick {
    No,
    /// The block stands for this many bytes.
    Estimate(u64),
    /// It is at least an interval long, and stands for itself.
    Exact,
}

impl Picker {
    /// Whether the block is passed over. If not, ask [`Picker::pick`].
    #[inline(always)]
    pub fn passes(&mut self, size: u64) -> bool {
        let is_passed = size < self.until_pick.min(self.interval).into();
        if is_passed {
            self.until_pick -= size as u32;
        }
        is_passed
    }

    /// `interval` is a power of two, and holds for the blocks after this one.
    pub fn pick(&mut self, size: u64, interval: u32) -> Pick {
        if self.interval == 0 {
            self.random = crate::sys::now_ns();
            self.restart(interval);
        }
        let pick = if size >= self.interval.into() { Pick::Exact } else { self.advance(size as u32) };
        if interval != self.interval {
            self.restart(interval);
        }
        pick
    }

    fn advance(&mut self, mut size: u32) -> Pick {
        let mut weight = 0;
        while size >= self.until_pick {
            size -= self.until_pick;
            weight += u64::from(self.interval);
            self.draw();
        }
        self.until_pick -= size;
        if weight == 0 { Pick::No } else { Pick::Estimate(weight) }
    }

    fn restart(&mut self, interval: u32) {
        (self.interval, self.after_pick) = (interval, 0);
        self.draw();
    }

    fn draw(&mut self) {
        // Knuth's linear congruential generator, whose top bits are good.
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let offset = (self.random >> (64 - self.interval.ilog2())) as u32 + 1;
        (self.until_pick, self.after_pick) = (self.after_pick + offset, self.interval - offset);
    }
}
