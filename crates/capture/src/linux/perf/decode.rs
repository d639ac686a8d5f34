//! From the records of one CPU's buffer to events.

use super::attr::{LAYOUT, Stream};
use super::throttle::Throttle;
use super::{faults, wakers};
use crate::linux::procfs;
use crate::perf_record::{Layout, PERF_RECORD_LOST, PERF_RECORD_SAMPLE, PERF_SAMPLE_PERIOD, RawRecord, Record};
use rustc_hash::FxHashMap;
use scoville_events::{Arch, Event, EventKind, Fields, Origin, SampleType, State};
use std::sync::LazyLock;

static OWN_PID: LazyLock<u32> = LazyLock::new(std::process::id);
/// Records have the kernel's own time, even in a time namespace.
static CLOCK_OFFSET_NS: LazyLock<i64> = LazyLock::new(procfs::monotonic_offset_ns);

/// A stream, and whether a record is a sample. The clock may be another event than the one that reports all else.
type Output = (Stream, bool);

#[derive(Default)]
pub struct Decoder {
    pub cpu: u32,
    period_ns: u64,
    pub throttle: Throttle,
    /// So many of the clock's samples are left out for each that is kept, and so many have been since the last.
    to_leave_out: u64,
    left_out: u64,
    pub has_left_out: bool,
    /// By id. Any other is [`Stream::Clock`].
    streams: FxHashMap<u64, Stream>,
    /// Fine clocks that are closed, whose last records may be in the buffer.
    retired: Vec<u64>,
    /// A thread born while we attach can get both its parent's event and its own. This has the one that counts.
    chosen: Option<FxHashMap<u32, Vec<(Output, u64)>>>,
    /// With its thread.
    copy: Option<(u32, Vec<u8>)>,
}

impl Decoder {
    pub fn new(cpu: u32, period_ns: u64) -> Self {
        Self { cpu, period_ns, ..Self::default() }
    }

    /// Lowers the rate evenly: a sample that is kept also stands for those before it.
    pub fn keep_one_in(&mut self, count: u64) {
        self.to_leave_out = count - 1;
    }

    pub fn add_event(&mut self, id: u64, stream: Stream) {
        self.streams.insert(id, stream);
    }

    pub fn expect_twins(&mut self) {
        self.chosen.get_or_insert_default();
    }

    pub fn forget_thread(&mut self, tid: u32) {
        self.chosen.iter_mut().for_each(|chosen| _ = chosen.remove(&tid));
    }

    pub fn retire_fine_clocks(&mut self) {
        self.retired.iter().for_each(|id| _ = self.streams.remove(id));
        let fine = self.streams.iter().filter(|(_, stream)| matches!(stream, Stream::Fine { .. }));
        self.retired = fine.map(|(&id, _)| id).collect();
    }

    fn is_chosen(&mut self, tid: u32, output: Output, id: u64) -> bool {
        let Some(chosen) = &mut self.chosen else { return true };
        let events = chosen.entry(tid).or_default();
        events.retain(|(_, id)| !self.retired.contains(id));
        if events.iter().all(|&(known, _)| known != output) {
            events.push((output, id));
        }
        events.contains(&(output, id))
    }

    /// Appends what a record means. `None` if it is malformed.
    pub fn decode(&mut self, bytes: &[u8], is_old: &dyn Fn(u32) -> bool, out: &mut Vec<Event>) -> Option<()> {
        /// The pid and tid, the time, and the id.
        const IDENTITY_BYTES: usize = 24;
        let (copy, raw, cpu) = (self.copy.take(), RawRecord::new(bytes)?, self.cpu);
        let mut identity = LAYOUT.identity(raw)?;
        let stream = self.streams.get(&identity.id).copied().unwrap_or(Stream::Clock);
        let mut payload = Fields(raw.body.get(IDENTITY_BYTES..).unwrap_or_default());
        let mut raw_bytes = || payload.u32().and_then(|length| payload.bytes(length as usize));
        identity.time_ns = identity.time_ns.saturating_add_signed(*CLOCK_OFFSET_NS);
        match (raw.kind, stream) {
            (PERF_RECORD_LOST, _) => {}
            (PERF_RECORD_SAMPLE, Stream::Copies) => {
                self.copy = Some((identity.tid, raw_bytes()?.to_vec()));
                return Some(());
            }
            (_, Stream::Counter { .. }) if raw.kind != PERF_RECORD_SAMPLE => return Some(()),
            (_, Stream::Fine { .. }) if raw.kind != PERF_RECORD_SAMPLE || is_old(identity.tid) => return Some(()),
            _ if !self.is_chosen(identity.tid, (stream, raw.kind == PERF_RECORD_SAMPLE), identity.id) => {
                return Some(());
            }
            // Switching the clock on again starts it on scoville's own threads too.
            (PERF_RECORD_SAMPLE, _) if identity.pid == *OWN_PID => return Some(()),
            (PERF_RECORD_SAMPLE, Stream::Clock) if self.left_out < self.to_leave_out => {
                (self.left_out, self.has_left_out) = (self.left_out + 1, true);
                out.push(identity.event(EventKind::Tick { cpu }));
                return Some(());
            }
            (PERF_RECORD_SAMPLE, Stream::Wakers { offset }) => {
                out.extend(wakers::decode(raw_bytes()?, offset, identity));
                return Some(());
            }
            (PERF_RECORD_SAMPLE, Stream::Sizes) => {
                faults::append(faults::decode(raw)?, identity, out);
                return Some(());
            }
            _ => {}
        }
        let period = if matches!(stream, Stream::Counter { period: None, .. }) { PERF_SAMPLE_PERIOD } else { 0 };
        let record = Layout { sample_type: LAYOUT.sample_type | period, ..LAYOUT }.parse(raw, &mut identity)?;
        let switch = |state| identity.event(EventKind::Switch { cpu: Some(cpu), state });
        match &record {
            Record::Sample(sample) => {
                let copy = copy.filter(|&(tid, _)| tid == identity.tid);
                out.extend(copy.map(|(_, bytes)| identity.event(EventKind::Copied(bytes))));
                let on_the_clock = || sample.snapshot(Arch::HOST, Origin::Clock { cpu });
                let at_overflow = || Some(sample.snapshot(Arch::HOST, Origin::OVERFLOW));
                out.push(identity.event(match stream {
                    Stream::Clock => {
                        EventKind::cpu_sample((1 + std::mem::take(&mut self.left_out)) * self.period_ns, on_the_clock())
                    }
                    Stream::Fine { period_ns } | Stream::Slow { period_ns } => {
                        EventKind::cpu_sample(period_ns, on_the_clock())
                    }
                    Stream::Counter { id, period } => {
                        EventKind::overflow(SampleType::Event(id), period.or(sample.period)?, at_overflow())
                    }
                    _ => EventKind::overflow(SampleType::Touched, 0, at_overflow()),
                }));
            }
            Record::Throttle => self.throttle.begin(identity.time_ns),
            Record::Unthrottle => {
                out.extend(self.throttle.end(identity.time_ns, self.period_ns).map(|lost| identity.event(lost)))
            }
            Record::Switch(state) => out.push(switch(*state)),
            // Counting may begin here, with the thread already on its CPU.
            Record::Comm { is_exec: true, .. } => out.extend([State::Ready, State::Running].map(switch)),
            _ => {}
        }
        record.append_events(identity, Some(cpu), out);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lower_rate_keeps_samples_evenly_and_loses_no_time() {
        let (mut decoder, mut events) = (Decoder::new(0, 100), Vec::new());
        decoder.keep_one_in(4);
        for time_ns in 1..=12 {
            // A header, the thread, the time, the id, an empty call chain and no registers.
            let record = [u64::from(PERF_RECORD_SAMPLE) | 48 << 48, u64::MAX, time_ns, 1, 0, 0].map(u64::to_ne_bytes);
            decoder.decode(record.as_flattened(), &|_| false, &mut events).unwrap();
        }
        let weight = |event: &Event| if let EventKind::Sample(sample) = &event.kind { sample.weight } else { 0 };
        assert_eq!(events.iter().map(weight).collect::<Vec<_>>(), [0, 0, 0, 400].repeat(3));
    }
}
