//! Merges sources into one stream, in time order.

use crate::{Command, Event, Progress, Source, ThreadTable};

pub struct Sorter<S: ?Sized> {
    /// They observe each event in this order.
    pub sources: Vec<Box<S>>,
    /// Events that a source may yet give an earlier one than.
    pub waiting: Vec<Event>,
    pub table: ThreadTable,
}

impl<S: Source + ?Sized> Sorter<S> {
    pub fn new(sources: Vec<Box<S>>) -> Self {
        Self { sources, waiting: Vec::new(), table: ThreadTable::default() }
    }

    pub fn obey(&mut self, command: &Command) {
        if let Command::ReadScripts { pid, mapped_ns, .. } = command
            && self.table.processes.get(pid).is_some_and(|process| Some(*mapped_ns) < process.exec_ns)
        {
            return;
        }
        for source in &mut self.sources {
            source.obey(command, &mut self.waiting);
        }
    }

    /// The events that are now in their final order. When one source ends, the stream ends, with all that is left.
    pub fn drain(&mut self) -> (Vec<Event>, Progress) {
        let (mut until_ns, mut has_ended) = (u64::MAX, false);
        for source in &mut self.sources {
            match source.poll(&mut self.waiting) {
                Progress::Until(time_ns) => until_ns = until_ns.min(time_ns),
                Progress::Ended => has_ended = true,
            }
        }
        if has_ended {
            return (self.close(), Progress::Ended);
        }
        let events = self.release(until_ns);
        for source in &mut self.sources {
            source.caught_up(&self.table, &mut self.waiting);
        }
        (events, Progress::Until(until_ns))
    }

    pub fn close(&mut self) -> Vec<Event> {
        for source in &mut self.sources {
            source.close(&mut self.waiting);
        }
        self.release(u64::MAX)
    }

    fn release(&mut self, until_ns: u64) -> Vec<Event> {
        // The sort is stable, so one source's events of one moment keep their order.
        self.waiting.sort_by_key(|event| event.time_ns);
        let later = self.waiting.split_off(self.waiting.partition_point(|event| event.time_ns <= until_ns));
        let mut due = std::mem::replace(&mut self.waiting, later);
        due.reverse();
        let (mut released, mut answers) = (Vec::with_capacity(due.len()), Vec::new());
        while let Some(mut event) = due.pop() {
            for source in &mut self.sources {
                source.observe(&mut event, &mut answers);
            }
            // An answer about the same moment follows the event at once. Any other takes its turn.
            self.waiting.extend(answers.extract_if(.., |answer| answer.time_ns > event.time_ns));
            due.extend(answers.drain(..).rev());
            self.table.follow(&event);
            released.push(event);
        }
        released
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EventKind;

    /// Each poll gives events at these times, and then this progress. It answers each exec with two exits.
    struct Scripted(Vec<(&'static [u64], Progress)>);

    impl Source for Scripted {
        fn poll(&mut self, out: &mut Vec<Event>) -> Progress {
            let (times, progress) = self.0.remove(0);
            out.extend(times.iter().map(|&time_ns| Event::new(time_ns, 1, 1, EventKind::Woke)));
            progress
        }

        fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
            if let EventKind::Exec = event.kind {
                event.kind = EventKind::Name(Vec::new());
                out.extend([0, 6].map(|delay| Event::new(event.time_ns + delay, 1, 1, EventKind::Exit)));
            }
        }
    }

    fn times((events, _): (Vec<Event>, Progress)) -> Vec<u64> {
        events.iter().map(|event| event.time_ns).collect()
    }

    #[test]
    fn an_event_waits_for_the_slowest_source_and_the_end_releases_all() {
        let quick = Scripted(vec![(&[9, 1], Progress::Until(10)), (&[30], Progress::Until(40))]);
        let slow = Scripted(vec![(&[3], Progress::Until(4)), (&[5], Progress::Ended)]);
        let mut sorter = Sorter::new(vec![Box::new(quick), Box::new(slow)]);
        assert_eq!(times(sorter.drain()), [1, 3]);
        assert_eq!(times(sorter.drain()), [5, 9, 30]);
    }

    #[test]
    fn an_answer_about_the_same_moment_comes_next() {
        let mut sorter =
            Sorter::new(vec![Box::new(Scripted(vec![(&[3], Progress::Until(4)), (&[7], Progress::Ended)]))]);
        sorter.waiting.push(Event::new(2, 1, 1, EventKind::Exec));
        assert_eq!(times(sorter.drain()), [2, 2, 3]);
        assert_eq!(times(sorter.drain()), [7, 8]);
    }
}
