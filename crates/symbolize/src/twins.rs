//! Functions that a compiler merged into another, and of which only the calling line tells.

use crate::lookup::Lookup;
use crate::named::Named;
use scoville_profile::{Finding, FrameId};
use scoville_runtimes::{Line, Resolved};

/// Under such a call, gives the frames of the function that was kept the name of the one that was meant.
/// `frames` and `named` are in the same order.
pub fn name(lookup: &Lookup, frames: &[(u64, FrameId)], named: &mut [(FrameId, Named)]) -> Option<Finding> {
    let mut example = None;
    for (call, twin) in frames.iter().filter_map(|&(call, _)| Some((call, lookup.twin(call)?))) {
        let inside = frames.iter().zip(&mut *named).filter(|((address, _), _)| twin.code.contains(address));
        for (_, (_, named)) in inside {
            let Some((kept, inlined)) = named.places.split_first() else { continue };
            let line = same_line(kept, &twin.function);
            let inlined = if line.is_some() { inlined } else { &[] };
            let meant = Resolved { line: line.or(twin.function.defined.clone()), ..twin.function.clone() };
            example.get_or_insert_with(|| (meant.name.clone(), kept.name.clone()));
            named.by_caller.push((call, [&[meant], inlined].concat()));
        }
    }
    let (meant, kept) = example?;
    let message = format!(
        "`{meant}` was merged into `{kept}`, since their code was the same. Its name is inferred from the text of the \
         line that calls it. Under a call through a pointer, its time goes to `{kept}`."
    );
    Some(Finding::new("shared-code", message).with_fix("With rustc, pass `-Z merge-functions=disabled`."))
}

/// The twin's line that lies as far into it as the kept function's line, if both read the same.
fn same_line(kept: &Resolved, twin: &Resolved) -> Option<Line> {
    let (line, start, twins_start) = (kept.line.as_ref()?, kept.defined.as_ref()?, twin.defined.as_ref()?);
    let number = twins_start.number.checked_add(line.number.checked_sub(start.number)?)?;
    let twins = Line::new(twins_start.file.clone(), number);
    let code = |line: &Line| Some(line.file.text()?.line(line.number)?.split("//").next()?.trim().to_owned());
    (code(line)? == code(&twins)?).then_some(twins)
}
