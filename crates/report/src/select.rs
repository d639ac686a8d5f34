//! Which samples a query is about.

use crate::spans::SpanIndex;
use crate::{Filter, Measure, Query, QueryError};
use scoville_profile::{EMPTY_STACK, Frame, Profile, Sample, SampleType, Span, ThreadId, held};

/// A program's longer name is cut to this many bytes.
const LONGEST_SPAN_NAME: usize = 255;

pub struct Selection<'p> {
    profile: &'p Profile,
    pub measure: Measure,
    threads: Vec<bool>,
    /// By stack; empty when every stack counts.
    focused: Vec<bool>,
    /// With the names that count, if any were given.
    spans: Option<(SpanIndex<'p>, Vec<bool>)>,
    from_ns: u64,
    to_ns: u64,
    /// These stand in for the profile's samples: what was held at the peak of some processes, or within a range.
    held: Option<Vec<Sample>>,
}

/// Marks the items that match any of `given`, and insists that each of those matches something.
fn marked<T>(
    items: &[T],
    given: &[String],
    what: &'static str,
    listed_by: &'static str,
    matches: impl Fn(&T, &str) -> bool,
) -> Result<Vec<bool>, QueryError> {
    if let Some(given) = given.iter().find(|given| !items.iter().any(|item| matches(item, given))) {
        return Err(QueryError::NoMatch { what, given: given.clone(), listed_by });
    }
    Ok(items.iter().map(|item| given.is_empty() || given.iter().any(|given| matches(item, given))).collect())
}

/// A function may be named without its scope or its template arguments. Its name also stands for the closures in it,
/// one of which is the whole body of an `async fn`.
pub(crate) fn is_called(name: &str, given: &str) -> bool {
    if name.rsplit_once("::{").is_some_and(|(outer, last)| last.ends_with('}') && is_called(outer, given)) {
        return true;
    }
    let ends_with_given =
        |name: &str| name.strip_suffix(given).is_some_and(|scope| scope.is_empty() || scope.ends_with([':', '.', '#']));
    ends_with_given(name)
        || (name.ends_with('>') && name.match_indices('<').any(|(start, _)| ends_with_given(&name[..start])))
}

/// By function: whether it has one of these names.
pub(crate) fn functions_called(profile: &Profile, given: &[String]) -> Result<Vec<bool>, QueryError> {
    marked(&profile.names.functions, given, "function", "--procedures", |function, given| {
        is_called(&function.name, given)
    })
}

/// By stack: whether it holds one of the marked functions. A raw stack has no logical frames.
pub(crate) fn passing_through(profile: &Profile, functions: &[bool], is_raw: bool) -> Vec<bool> {
    let mut passes = vec![false];
    for node in profile.stacks.iter().skip(1) {
        let caller = (node.parent != EMPTY_STACK).then(|| profile.stacks[node.parent as usize].frame);
        let places = crate::stacks::places(profile, node.frame, caller);
        let is_cut = is_raw && matches!(profile.frames[node.frame as usize], Frame::Handover { .. });
        let is_marked = places.iter().any(|place| functions[place.function as usize]);
        passes.push(!is_cut && (passes[node.parent as usize] || is_marked));
    }
    passes
}

/// `None` where the stored peak serves. `is_chosen` says of each thread whether its process counts.
fn narrower_peak(profile: &Profile, filter: &Filter, is_chosen: &[bool]) -> Option<Vec<Sample>> {
    let (processes, has_thread) = (held::processes(profile), |thread: ThreadId| is_chosen[thread as usize]);
    let own_peaks =
        profile.samples.iter().filter(|it| it.sample_type == SampleType::AtOwnPeak && has_thread(it.thread));
    let own_peaks: Vec<_> = own_peaks.map(|&sample| Sample { sample_type: SampleType::AtPeak, ..sample }).collect();
    if !profile.meta.has_heap_history || (!filter.has_range() && (filter.processes.is_empty() || own_peaks.is_empty()))
    {
        return None;
    }
    let is_one_process =
        own_peaks.windows(2).all(|pair| processes[pair[0].thread as usize] == processes[pair[1].thread as usize]);
    let range = filter.from_ns.unwrap_or(0)..filter.to_ns.unwrap_or(u64::MAX);
    Some(if is_one_process && !filter.has_range() { own_peaks } else { held::peak_within(profile, range, has_thread) })
}

impl<'p> Selection<'p> {
    pub fn new(profile: &'p Profile, query: &Query) -> Result<Self, QueryError> {
        let (measure, filter) = (Measure::of(profile, query.measure.as_ref())?, &query.filter);
        if profile.meta.lacks_times && filter.has_range() {
            return Err(QueryError::NoTimes);
        }
        // Linux keeps the first 15 bytes of a name.
        let is = |name: &str, id: u32, given: &str| {
            name == given || (name.len() == 15 && given.starts_with(name)) || given.parse() == Ok(id)
        };
        let threads = marked(&profile.threads, &filter.threads, "thread", "--threads", |thread, given| {
            is(&thread.name, thread.tid, given)
        })?;
        let processes = marked(&profile.threads, &filter.processes, "process", "--threads", |thread, given| {
            is(&thread.process_name, thread.pid, given)
        })?;
        let mut focused = Vec::new();
        if !filter.focus.is_empty() {
            let functions = functions_called(profile, &filter.focus)?;
            focused = passing_through(profile, &functions, query.raw);
        }
        if !filter.phases.is_empty() {
            let in_phase = crate::phases::stacks_in(profile, &filter.phases)?;
            focused = in_phase
                .iter()
                .enumerate()
                .map(|(stack, &is_in)| is_in && focused.get(stack) != Some(&false))
                .collect();
        }
        let names = marked(&profile.span_names, &filter.spans, "span", "--spans", |name, given| {
            name == given || (name.len() >= LONGEST_SPAN_NAME && given.starts_with(name))
        })?;
        let spans = (!filter.spans.is_empty()).then(|| (SpanIndex::new(profile), names));
        let (from_ns, to_ns) = (filter.from_ns.unwrap_or(0), filter.to_ns.unwrap_or(u64::MAX));
        let held = measure.counts(SampleType::AtPeak).then(|| narrower_peak(profile, filter, &processes)).flatten();
        Ok(Self {
            profile,
            measure,
            threads: threads.into_iter().zip(processes).map(|(thread, process)| thread && process).collect(),
            focused,
            spans,
            from_ns,
            to_ns,
            held,
        })
    }

    pub fn has_thread(&self, thread: ThreadId) -> bool {
        self.threads[thread as usize]
    }

    pub fn has_span(&self, span: &Span) -> bool {
        self.has_thread(span.thread) && (self.from_ns..self.to_ns).contains(&span.start_ns)
    }

    /// The selected samples. A wait counts only for its part inside the time range.
    pub fn samples(&self) -> impl Iterator<Item = Sample> + '_ {
        let is_wanted = |sample: &&Sample| {
            self.measure.counts(sample.sample_type)
                && self.threads[sample.thread as usize]
                && self.focused.get(sample.stack as usize).is_none_or(|&focused| focused)
                && self
                    .spans
                    .as_ref()
                    .is_none_or(|(index, names)| index.names_around(sample).any(|name| names[name as usize]))
        };
        self.held.as_ref().unwrap_or(&self.profile.samples).iter().filter(is_wanted).filter_map(|&sample| {
            if !sample.sample_type.lasts() {
                return (self.from_ns..self.to_ns).contains(&sample.time_ns).then_some(sample);
            }
            let (time_ns, end_ns) =
                (sample.time_ns.max(self.from_ns), sample.time_ns.saturating_add(sample.weight).min(self.to_ns));
            (time_ns < end_ns).then(|| Sample { time_ns, weight: end_ns - time_ns, ..sample })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::is_called;

    #[test]
    fn a_function_answers_to_its_last_name_only_in_full() {
        assert!(
            ["shop::inner<3>", "inner<3>", "inner", "shop::inner"]
                .iter()
                .all(|given| is_called("shop::inner<3>", given))
        );
        assert!(["app::heavy::{{closure}}", "app::heavy<u8>::{closure#0}"].iter().all(|name| is_called(name, "heavy")));
        assert!(!["ner", "shop", "inner<4>"].iter().any(|given| is_called("shop::inner<3>", given)));
    }
}
