//! A launcher's stack, in a form that can be cut inside a frame and compared by functions.

use scoville_profile::{Builder, EMPTY_STACK, Frame, Role, ScriptFunction, StackId};
use scoville_runtimes::{Line, Resolved};
use std::path::Path;
use std::rc::Rc;

#[derive(Clone, Default)]
pub struct Caller {
    /// `None` once `places` no longer say all that the frame did.
    pub frame: Option<Frame>,
    /// Outermost first. Empty where the frame has not been named.
    pub places: Rc<[Resolved]>,
    /// What the frame works on, such as a top-level statement. It cannot be read once the process has ended.
    pub subject: Option<Frame>,
}

pub fn at(line: &Option<Line>) -> Option<(&Path, u32)> {
    line.as_ref().map(|line| (&*line.file.path, line.number))
}

pub fn is_same_function(a: &Resolved, b: &Resolved) -> bool {
    let file = |place| at(place).map(|(file, _)| file);
    a.name == b.name && at(&a.defined) == at(&b.defined) && (a.defined.is_some() || file(&a.line) == file(&b.line))
}

/// Keeps of `agreed` what `other` also says: a function that they are in at different lines loses its line, and a
/// frame loses its subject.
/// Returns whether the two pass through the same functions to the end.
pub fn agree(agreed: &mut Vec<Caller>, other: &[Caller]) -> bool {
    for index in 0..agreed.len().min(other.len()) {
        let (ours, theirs) = (&agreed[index], &other[index]);
        if ours.frame.is_some() && ours.frame == theirs.frame {
            agreed[index].subject = ours.subject.filter(|_| ours.subject == theirs.subject);
            continue;
        }
        let pairs = ours.places.iter().zip(&*theirs.places).take_while(|(a, b)| is_same_function(a, b));
        let shared = |(a, b): (&Resolved, &Resolved)| Resolved {
            line: a.line.clone().filter(|_| at(&a.line) == at(&b.line)),
            ..a.clone()
        };
        let places: Rc<[Resolved]> = pairs.map(shared).collect();
        let is_whole = !places.is_empty() && places.len() == ours.places.len().max(theirs.places.len());
        agreed[index] = Caller { places, ..Caller::default() };
        if !is_whole {
            agreed.truncate(index + 1);
            return false;
        }
    }
    let is_whole = agreed.len() == other.len();
    agreed.truncate(other.len());
    is_whole
}

/// A place has no address of its own, so it is stored as a script's frame is.
fn frame_of(place: &Resolved, builder: &mut Builder) -> Frame {
    let (line, defined) = (at(&place.line), at(&place.defined));
    let file = line.or(defined).map(|(file, _)| file);
    let function = builder.script(&ScriptFunction {
        name: place.name.to_string(),
        language: place.language.to_owned(),
        file: file.map_or_else(Vec::new, |file| file.as_os_str().as_encoded_bytes().to_vec()),
        first_line: defined.filter(|&(its_file, _)| Some(its_file) == file).map_or(0, |(_, number)| number),
        ..ScriptFunction::default()
    });
    Frame::Script { function, line: line.map_or(0, |(_, number)| number) }
}

pub fn store(callers: &[Caller], builder: &mut Builder) -> StackId {
    let mut stack = EMPTY_STACK;
    for caller in callers {
        if let Some(frame) = caller.frame {
            stack = builder.child(stack, frame);
            if let Some(subject) = caller.subject {
                stack = builder.child(stack, subject);
            }
            continue;
        }
        for place in caller.places.iter().filter(|place| place.role == Role::Code) {
            let frame = frame_of(place, builder);
            stack = builder.child(stack, frame);
        }
    }
    stack
}
