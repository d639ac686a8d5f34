//! What two stacks both say. A launch is never a choice between sightings, only the part that they agree on.

use crate::tree::Tree;
use rustc_hash::FxHashMap;
use scoville_profile::{Frame, FrameId, Link, Place, Profile, Role, StackId};

#[derive(Default)]
pub struct Agreements(FxHashMap<(StackId, StackId), StackId>);

fn places(profile: &Profile, frame: FrameId) -> &[Place] {
    &profile.names.frames[frame as usize].places
}

/// A function that was compiled twice may have two entries.
fn is_same_function(profile: &Profile, a: &Place, b: &Place) -> bool {
    let [first, second] = [a, b].map(|place| &profile.names.functions[place.function as usize]);
    a.function == b.function
        || (first.name == second.name && a.file.is_some() && a.file == b.file && first.line == second.line)
}

impl Agreements {
    /// The functions that both pass through, until they part. One that they are in at different lines has no line.
    pub fn of(&mut self, a: StackId, b: StackId, tree: &mut Tree) -> StackId {
        if a == b { a } else { *self.0.entry((a.min(b), a.max(b))).or_insert_with(|| agree(a, b, tree)) }
    }
}

fn agree(a: StackId, b: StackId, tree: &mut Tree) -> StackId {
    let mut agreed = tree.common(a, b);
    // A stack that was cut short, or read from outside, lacks the runtime's frames and the system's.
    let is_shown = |&frame: &FrameId| {
        let is_code = |place: &Place| {
            place.role() == Role::Code && !tree.profile.names.functions[place.function as usize].is_system
        };
        !matches!(tree.profile.frames[frame as usize], Frame::Gap(_))
            && places(&tree.profile, frame).iter().any(is_code)
    };
    let [mut ours, mut theirs] = [a, b].map(|stack| {
        tree.frames_after(agreed, stack).into_iter().filter(is_shown).collect::<Vec<_>>().into_iter().peekable()
    });
    while let (Some(&our), Some(&their)) = (ours.peek(), theirs.peek()) {
        let profile = &tree.profile;
        let (mine, other) = (places(profile, our), places(profile, their));
        let pairs = mine.iter().zip(other).take_while(|(a, b)| is_same_function(profile, a, b));
        let shared: Vec<_> = pairs.map(|(a, b)| Place { line: a.line.filter(|_| a.line == b.line), ..*a }).collect();
        let is_whole = shared.len() == mine.len().max(other.len());
        match [our, their].map(|frame| profile.frames[frame as usize]) {
            _ if !shared.is_empty() => {
                let frame = tree.variant(our, shared);
                agreed = tree.child(agreed, frame);
                if !is_whole {
                    break;
                }
                (_, _) = (ours.next(), theirs.next());
            }
            [
                Frame::Handover { to, link: Link::Proved | Link::Inferred },
                Frame::Handover { to: also_to, link: Link::Proved | Link::Inferred },
            ] if to == also_to => {
                agreed = tree.hand_over(agreed, to, Link::Inferred);
                (_, _) = (ours.next(), theirs.next());
            }
            // A statement at the top level cannot be read once its process has ended.
            [Frame::Script { .. }, Frame::Native { .. }] => _ = ours.next(),
            [Frame::Native { .. }, Frame::Script { .. }] => _ = theirs.next(),
            _ => break,
        }
    }
    agreed
}
