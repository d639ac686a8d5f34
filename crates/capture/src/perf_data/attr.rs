//! `struct perf_event_attr`: one event that was recorded.

use crate::perf_record::Layout;
use crate::perf_record::event_kinds::{HARDWARE_NAMES, PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE, SOFTWARE_NAMES};
use scoville_events::{Arch, Fields};

const PERF_COUNT_SW_CPU_CLOCK: u64 = 0;
const PERF_COUNT_SW_TASK_CLOCK: u64 = 1;
const PERF_COUNT_SW_DUMMY: u64 = 9;

const FLAG_INHERIT: u64 = 1 << 1;
const FLAG_EXCLUDE_USER: u64 = 1 << 4;
const FLAG_EXCLUDE_KERNEL: u64 = 1 << 5;
const FLAG_FREQ: u64 = 1 << 10;
const FLAGS_PRECISE_IP: u64 = 3 << 15;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;
const FLAG_EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
const FLAG_USE_CLOCKID: u64 = 1 << 25;
const CLOCK_MONOTONIC: u32 = 1;
/// `PERF_ATTR_SIZE_VER0`, and the size up to `clockid`, the last field that is needed.
const SMALLEST_SIZE: usize = 64;
const NEEDED_SIZE: usize = 96;

#[derive(Clone, Debug)]
pub struct Attr {
    kind: u32,
    config: u64,
    period_or_frequency: u64,
    flags: u64,
    clockid: u32,
    pub layout: Layout,
    /// As the user gave it to perf, if the file says.
    pub given_name: Option<String>,
}

impl Attr {
    /// Takes one from the start of `fields`. Its architecture is ours until the file says otherwise.
    pub fn parse(fields: &mut Fields) -> Option<Self> {
        let mut start = Fields(fields.0);
        let (_kind, size) = (start.u32()?, start.u32()? as usize);
        let bytes = fields.bytes(size.max(SMALLEST_SIZE))?;
        // An older perf's structure ends sooner, and its missing fields are 0.
        let padded: Vec<u8> = bytes.iter().copied().chain(std::iter::repeat(0)).take(NEEDED_SIZE).collect();
        let mut fields = Fields(&padded);
        let (kind, _size, config, period_or_frequency) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
        let (sample_type, read_format, flags) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (_wakeup_events, _bp_type, _config1, _config2) =
            (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
        let (branch_sample_type, sample_regs_user) = (fields.u64()?, fields.u64()?);
        let (_sample_stack_user, clockid) = (fields.u32()?, fields.u32()?);
        let sample_id_all = flags & FLAG_SAMPLE_ID_ALL != 0;
        let layout = Layout {
            arch: Arch::HOST,
            sample_type,
            read_format,
            branch_sample_type,
            sample_regs_user,
            sample_id_all,
            exclude_callchain_user: flags & FLAG_EXCLUDE_CALLCHAIN_USER != 0,
        };
        Some(Self { kind, config, period_or_frequency, flags, clockid, layout, given_name: None })
    }

    pub fn name(&self) -> String {
        let known = match self.kind {
            PERF_TYPE_HARDWARE => &HARDWARE_NAMES[..],
            PERF_TYPE_SOFTWARE => &SOFTWARE_NAMES[..],
            _ => &[],
        };
        match (&self.given_name, usize::try_from(self.config).ok().and_then(|config| known.get(config))) {
            (Some(name), _) => name.clone(),
            (None, Some(name)) => (*name).to_owned(),
            (None, None) => format!("type{}-{:#x}", self.kind, self.config),
        }
    }

    /// On a hybrid CPU, perf opens an event once for each kind of core, as `cpu_atom/cycles/P` and `cpu_core/cycles/P`.
    /// This is its name with no kind: `cycles:P`.
    pub fn name_on_any_core(&self) -> Option<String> {
        const CORES: [&str; 4] = ["cpu_", "armv8_", "armv9_", "apple_"];
        let (unit, rest) = self.given_name.as_ref()?.split_once('/')?;
        let (event, modifiers) = rest.rsplit_once('/').filter(|_| CORES.iter().any(|core| unit.starts_with(core)))?;
        let modifiers = modifiers.trim_start_matches(':');
        Some(if modifiers.is_empty() { event.to_owned() } else { format!("{event}:{modifiers}") })
    }

    /// Whether it counts nanoseconds of CPU time.
    pub fn is_clock(&self) -> bool {
        self.kind == PERF_TYPE_SOFTWARE && [PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK].contains(&self.config)
    }

    /// A precise event has the address of the instruction itself, and a counter's is off by an unknown amount.
    pub fn is_a_timer(&self) -> bool {
        self.is_clock() && self.flags & FLAGS_PRECISE_IP == 0
    }

    /// perf adds this event only to hear of processes and mappings.
    pub fn is_dummy(&self) -> bool {
        self.kind == PERF_TYPE_SOFTWARE && self.config == PERF_COUNT_SW_DUMMY
    }

    /// What a sample weighs if it does not say.
    pub fn period(&self) -> u64 {
        match (self.flags & FLAG_FREQ != 0, self.is_clock()) {
            (false, _) => self.period_or_frequency.max(1),
            (true, true) => 1_000_000_000 / self.period_or_frequency.max(1),
            (true, false) => 1,
        }
    }

    pub fn excludes_kernel(&self) -> bool {
        self.flags & FLAG_EXCLUDE_KERNEL != 0
    }

    pub fn excludes_user(&self) -> bool {
        self.flags & FLAG_EXCLUDE_USER != 0
    }

    pub fn is_inherited(&self) -> bool {
        self.flags & FLAG_INHERIT != 0
    }

    pub fn has_monotonic_clock(&self) -> bool {
        self.flags & FLAG_USE_CLOCKID != 0 && self.clockid == CLOCK_MONOTONIC
    }
}
