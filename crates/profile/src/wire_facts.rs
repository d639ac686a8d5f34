//! Observations as columns. A fact is a kind and a few numbers, which docs/profile.proto lists.

use crate::limits::{self, Repeated};
use crate::observation::*;
use crate::{SampleType, WaitReason};

const KINDS: usize = 18;
type Values = [u64; 10];

const STATES: [State; 4] = [State::Running, State::Ready, State::Blocked, State::Switching];
const SOURCES: [WakeSource; 6] = {
    use WakeSource::*;
    [Unknown, Thread, Process, Outside, Client, Timer]
};
const LOCKS: [LockKind; 3] = [LockKind::Interpreter, LockKind::Script, LockKind::Mutex];
const CLASSES: [BlockClass; 4] = [BlockClass::Exact, BlockClass::Estimate, BlockClass::Mapping, BlockClass::Transient];
const LEVELS: [LevelKind; 3] = [LevelKind::Plain, LevelKind::OwnPeak, LevelKind::Last];

#[derive(Clone, PartialEq, prost::Message)]
pub struct Observations {
    #[prost(uint32, repeated, tag = "1")]
    kinds: Vec<u32>,
    /// Each relative to the observation before it in this batch.
    #[prost(sint64, repeated, tag = "2")]
    times: Vec<i64>,
    #[prost(uint32, repeated, tag = "3")]
    threads: Vec<u32>,
    #[prost(uint32, repeated, tag = "4")]
    stacks: Vec<u32>,
    /// How many values each has. Those that it leaves out have not changed.
    #[prost(uint32, repeated, tag = "5")]
    lengths: Vec<u32>,
    /// Each relative to the same value of the last observation of its kind in this batch.
    #[prost(sint64, repeated, tag = "6")]
    values: Vec<i64>,
}

pub static OBSERVATIONS_LIMITS: [Repeated; 6] = [
    Repeated::numbers(1, limits::RECORDS),
    Repeated::numbers(2, limits::RECORDS),
    Repeated::numbers(3, limits::RECORDS),
    Repeated::numbers(4, limits::RECORDS),
    Repeated::numbers(5, limits::RECORDS),
    Repeated::numbers(6, limits::RECORDS),
];

/// 0 stands for none.
fn optional(number: Option<u64>) -> u64 {
    number.map_or(0, |number| number.wrapping_add(1))
}

fn entry<T: Copy>(table: &[T], number: u64) -> Option<T> {
    table.get(usize::try_from(number).ok()?).copied()
}

fn lock_values(lock: Option<Lock>) -> [u64; 2] {
    [lock.map(|lock| lock.kind as u64), lock.and_then(|lock| lock.holder).map(u64::from)].map(optional)
}

fn lock(kind: u64, holder: u64) -> Option<Lock> {
    Some(Lock { kind: entry(&LOCKS, kind.checked_sub(1)?)?, holder: holder.checked_sub(1).map(|id| id as u32) })
}

fn encode(fact: Fact) -> (usize, Values) {
    let with = |kind, values: &[u64]| (kind, std::array::from_fn(|index| values.get(index).copied().unwrap_or(0)));
    match fact {
        Fact::Sampled { sample_type, weight, count } => with(0, &[weight, count.into(), sample_type.number().into()]),
        Fact::Switched(state) => with(1, &[state as u64]),
        Fact::Paused => with(2, &[]),
        Fact::Waiting(Wait {
            waited_ns,
            reason,
            is_poll,
            is_locking_a_mutex,
            lock,
            source,
            peer,
            timeout_ns,
            target,
        }) => {
            let (reason, [kind, holder]) = (optional(reason.map(|reason| reason as u64)), lock_values(lock));
            let (peer, timeout_ns) = (optional(peer.map(u64::from)), optional(timeout_ns));
            let [is_poll, is_locking] = [is_poll, is_locking_a_mutex].map(u64::from);
            (3, [waited_ns, timeout_ns, reason, source as u64, target.into(), peer, is_poll, is_locking, kind, holder])
        }
        Fact::LockChanged(lock) => with(4, &lock_values(lock)),
        Fact::Woke => with(5, &[]),
        Fact::WokenBy(waker) => with(17, &[waker.into()]),
        Fact::Exited { ends_process } => with(6, &[ends_process.into()]),
        Fact::Exec => with(7, &[]),
        Fact::OnTask(on) => with(8, &[on.base, on.entry]),
        Fact::Task(Task { id, waiter, stack_start, stack_size, on }) => {
            with(9, &[id, stack_start, on.base, on.entry, optional(waiter), stack_size])
        }
        Fact::TasksRead { took_ns, has_missed_some } => with(10, &[took_ns, has_missed_some.into()]),
        Fact::Coroutine(Coroutine { id, parent, is_running, has_thread, is_main }) => {
            with(11, &[id, optional(parent), is_running.into(), has_thread.into(), is_main.into()])
        }
        Fact::CoroutinesRead => with(12, &[]),
        Fact::Allocating { program, group, class, is_earlier } => {
            with(13, &[group, class as u64, is_earlier.into(), program])
        }
        Fact::GroupChanged(GroupChange { program, group, bytes, blocks, allocated_bytes, allocated_blocks }) => {
            with(15, &[group, bytes as u64, blocks as u64, allocated_bytes as u64, allocated_blocks as u64, program])
        }
        Fact::HeapsStored { ends_step } => with(16, &[ends_step.into()]),
        Fact::HeapLevel(HeapLevel { program, bytes, small_allocated, kind, has_lost_records }) => {
            with(14, &[bytes, small_allocated, kind as u64, program, has_lost_records.into()])
        }
    }
}

/// `None` for a fact that this version does not know.
fn decode(kind: usize, [a, b, c, d, e, f, g, h, i, j]: Values) -> Option<Fact> {
    Some(match kind {
        0 => Fact::Sampled { weight: a, count: b as u32, sample_type: SampleType::from_number(c as u32)? },
        1 => Fact::Switched(entry(&STATES, a)?),
        2 => Fact::Paused,
        3 => Fact::Waiting(Wait {
            waited_ns: a,
            timeout_ns: b.checked_sub(1),
            reason: c.checked_sub(1).and_then(|number| entry(&WaitReason::ALL, number)),
            source: entry(&SOURCES, d).unwrap_or_default(),
            target: e as u32,
            peer: f.checked_sub(1).map(|id| id as u32),
            is_poll: g != 0,
            is_locking_a_mutex: h != 0,
            lock: lock(i, j),
        }),
        4 => Fact::LockChanged(lock(a, b)),
        5 => Fact::Woke,
        6 => Fact::Exited { ends_process: a != 0 },
        7 => Fact::Exec,
        8 => Fact::OnTask(TaskStack { base: a, entry: b }),
        9 => {
            let on = TaskStack { base: c, entry: d };
            Fact::Task(Task { id: a, stack_start: b, on, waiter: e.checked_sub(1), stack_size: f })
        }
        10 => Fact::TasksRead { took_ns: a, has_missed_some: b != 0 },
        11 => Fact::Coroutine(Coroutine {
            id: a,
            parent: b.checked_sub(1),
            is_running: c != 0,
            has_thread: d != 0,
            is_main: e != 0,
        }),
        12 => Fact::CoroutinesRead,
        13 => Fact::Allocating { group: a, class: entry(&CLASSES, b)?, is_earlier: c != 0, program: d },
        14 => {
            let kind = entry(&LEVELS, c)?;
            Fact::HeapLevel(HeapLevel { bytes: a, small_allocated: b, kind, program: d, has_lost_records: e != 0 })
        }
        15 => Fact::GroupChanged(GroupChange {
            group: a,
            bytes: b as i64,
            blocks: c as i32,
            allocated_bytes: d as i64,
            allocated_blocks: e as i32,
            program: f,
        }),
        16 => Fact::HeapsStored { ends_step: a != 0 },
        17 => Fact::WokenBy(a as u32),
        _ => return None,
    })
}

impl Observations {
    pub fn of(observations: &[Observation]) -> Self {
        let (mut columns, mut time_ns, mut latest) = (Self::default(), 0, [Values::default(); KINDS]);
        for observation in observations {
            let (kind, values) = encode(observation.fact);
            let before = std::mem::replace(&mut latest[kind], values);
            let length = values.iter().zip(&before).rposition(|(new, old)| new != old).map_or(0, |last| last + 1);
            columns.kinds.push(kind as u32);
            columns.times.push(observation.time_ns.wrapping_sub(time_ns) as i64);
            columns.threads.push(observation.thread);
            columns.stacks.push(observation.stack);
            columns.lengths.push(length as u32);
            columns.values.extend((0..length).map(|index| values[index].wrapping_sub(before[index]) as i64));
            time_ns = observation.time_ns;
        }
        columns
    }

    /// Those of every kind that this version knows.
    pub fn decoded(self) -> impl Iterator<Item = Observation> {
        let (mut time_ns, mut latest, mut steps) = (0u64, [Values::default(); KINDS], self.values.into_iter());
        let columns = self.kinds.into_iter().zip(self.times).zip(self.threads).zip(self.stacks).zip(self.lengths);
        columns.filter_map(move |((((kind, step), thread), stack), length)| {
            time_ns = time_ns.wrapping_add(step as u64);
            for (index, step) in steps.by_ref().take(length as usize).enumerate() {
                if let Some(value) = latest.get_mut(kind as usize).and_then(|values| values.get_mut(index)) {
                    *value = value.wrapping_add(step as u64);
                }
            }
            let fact = decode(kind as usize, *latest.get(kind as usize)?)?;
            Some(Observation { time_ns, thread, stack, fact })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_fact_comes_back_as_it_went() {
        let values =
            [[1, 2, 1, 1, 1, 1, 1, 1, 1, 1], [0; 10], [2, 1, 2, 0, 0, 0, 0, 0, 0, 0], [2, 1, 2, 0, 0, 0, 0, 0, 0, 0]];
        let facts = (0..KINDS).flat_map(|kind| values.map(|values| decode(kind, values).unwrap()));
        let observe = |(fact, index): (Fact, u32)| Observation {
            time_ns: u64::from(index % 7),
            thread: index,
            stack: 2 * index,
            fact,
        };
        let observations: Vec<_> = facts.zip(0..).map(observe).collect();
        assert_eq!(Observations::of(&observations).decoded().collect::<Vec<_>>(), observations);
    }
}
