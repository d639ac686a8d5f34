//! One thread at one time.

#[derive(Clone, Copy)]
pub struct Moment {
    /// On the events' clock.
    pub clock_ns: u64,
    /// Since the recording began.
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
}

impl Moment {
    pub fn on_main_thread(self) -> Self {
        Self { tid: self.pid, ..self }
    }

    /// A time on the events' clock, counted from the recording's start.
    pub fn since_start(self, clock_ns: u64) -> u64 {
        clock_ns.saturating_sub(self.clock_ns.saturating_sub(self.time_ns))
    }
}
