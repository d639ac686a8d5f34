//! The way from `_PyRuntime` to a thread's frames.

use super::frames::{LARGEST_TSTATE, STACK_REF_TAG_BITS, head_length};
use super::layout::{Chain, Layout};
use crate::route::{END, FIRST_FREE, Keep, Route, Slot, Step, THREAD_POINTER};

const INTERPRETER: Slot = FIRST_FREE;
const TSTATE: Slot = FIRST_FREE + 1;
const NEXT_TSTATE: Slot = FIRST_FREE + 2;
const ID: Slot = FIRST_FREE + 3;
const CFRAME: Slot = FIRST_FREE + 4;
const FRAME: Slot = FIRST_FREE + 5;
const CODE: Slot = FIRST_FREE + 6;
const NAME: Slot = FIRST_FREE + 7;
const FILE: Slot = FIRST_FREE + 8;

/// The numbers of the steps.
mod at {
    pub const INTERPRETER: u8 = 1;
    pub const NEXT_INTERPRETER: u8 = 2;
    pub const THREAD: u8 = 3;
    pub const NEXT_THREAD: u8 = 4;
    pub const FOUND: u8 = 5;
    pub const FIRST_CFRAME: u8 = 6;
    pub const CFRAME: u8 = 7;
    pub const FRAMES: u8 = 8;
}

pub fn of(layout: &Layout, runtime: u64) -> Route {
    let mut route = Route::default();
    let head = Step::follow(crate::route::ZERO, runtime.wrapping_add(layout.interpreters_head), INTERPRETER);
    route.set(0, head.if_null(INTERPRETER, END, at::INTERPRETER));
    let threads = Step::follow(INTERPRETER, layout.threads_head, NEXT_TSTATE);
    route.set(at::INTERPRETER, threads.if_null(NEXT_TSTATE, at::NEXT_INTERPRETER, at::THREAD));
    let next = Step::follow(INTERPRETER, layout.interpreter_next, INTERPRETER);
    route.set(at::NEXT_INTERPRETER, next.if_null(INTERPRETER, END, at::INTERPRETER));
    let id = Step { address_to: TSTATE, ..Step::read(NEXT_TSTATE, 0, past(&[layout.tstate_thread_id]), Keep::Nothing) };
    let id = id.load(layout.tstate_thread_id, ID).load(layout.tstate_next, NEXT_TSTATE);
    route.set(at::THREAD, id.branch((THREAD_POINTER, ID, super::ID_SLACK), at::FOUND, at::NEXT_THREAD));
    route.set(at::NEXT_THREAD, Step::nothing().if_null(NEXT_TSTATE, at::NEXT_INTERPRETER, at::THREAD));
    add_tstate(&mut route, layout);
    add_frames(&mut route, layout);
    route
}

/// The length that holds a word at each of these offsets.
fn past(offsets: &[u64]) -> u64 {
    offsets.iter().max().map_or(0, |last| last.saturating_add(8))
}

/// A thread that is being started has its parent's id and no frame, so the search goes on past such a state.
fn add_tstate(route: &mut Route, layout: &Layout) {
    let root =
        |fields: [u64; 2]| Step::read(TSTATE, 0, past(&[layout.tstate_thread_id, fields[0], fields[1]]), Keep::Root);
    let found = match layout.chain {
        Chain::FrameObjects { frame } => {
            root([frame, 0]).load(frame, FRAME).if_null(FRAME, at::NEXT_THREAD, at::FRAMES)
        }
        Chain::EntryFrames { current_frame, base_frame } => {
            let root = root([current_frame, base_frame.unwrap_or(0)]);
            root.load(current_frame, FRAME).if_null(FRAME, at::NEXT_THREAD, at::FRAMES)
        }
        Chain::FrameObjectsAndCFrames { frame, cframe, cframe_previous } => {
            let is_root = (CFRAME, TSTATE, LARGEST_TSTATE);
            route.set(at::FIRST_CFRAME, Step::nothing().branch(is_root, at::FRAMES, at::CFRAME));
            let link = Step::read(CFRAME, cframe_previous, 8, Keep::Moving).load(0, CFRAME);
            route.set(at::CFRAME, link.branch(is_root, at::FRAMES, at::CFRAME));
            let root = root([frame, cframe]).load(frame, FRAME).load(cframe, CFRAME);
            root.if_null(FRAME, at::NEXT_THREAD, at::FIRST_CFRAME)
        }
        Chain::CFrames { cframe, cframe_current_frame, cframe_previous } => {
            let copy = Step::read(CFRAME, 0, past(&[cframe_current_frame, cframe_previous]), Keep::Moving);
            let copy = copy.load(cframe_previous, CFRAME);
            let first = copy.load(cframe_current_frame, FRAME);
            route.set(at::FIRST_CFRAME, first.if_null(CFRAME, at::NEXT_THREAD, at::CFRAME));
            route.set(at::CFRAME, copy.if_null(CFRAME, at::FRAMES, at::CFRAME));
            root([cframe, 0]).load(cframe, CFRAME).then(at::FIRST_CFRAME)
        }
    };
    route.set(at::FOUND, found);
}

fn add_frames(route: &mut Route, layout: &Layout) {
    /// A short-lived function is mostly near the top of the stack, so these frames have their names checked too.
    const CHECKED_FRAMES: u8 = 4;
    const CHECKED_TEXT: u64 = 96;
    let frame = Step::read(FRAME, 0, head_length(layout), Keep::Moving);
    let frame = frame.load(layout.frame_previous, FRAME).load(layout.frame_code, CODE);
    let fields = [layout.co_qualname, layout.co_filename, layout.co_linetable, layout.co_firstlineno];
    let first = fields.into_iter().min().unwrap_or(0);
    let code = Step { tag_bits: STACK_REF_TAG_BITS, ..Step::read(CODE, first, past(&fields) - first, Keep::Lasting) };
    let code = code.load(layout.co_qualname - first, NAME).load(layout.co_filename - first, FILE);
    let text = |string| Step::read(string, layout.ascii_object_size, CHECKED_TEXT, Keep::Lasting);
    let mut number = at::FRAMES;
    for _ in 0..CHECKED_FRAMES {
        route.set(number, frame.then(number + 1));
        route.set(number + 1, code.then(number + 2));
        route.set(number + 2, text(NAME).then(number + 3));
        route.set(number + 3, text(FILE).if_null(FRAME, at::NEXT_INTERPRETER, number + 4));
        number += 4;
    }
    route.set(number, frame.then(number + 1));
    route.set(number + 1, code.if_null(FRAME, at::NEXT_INTERPRETER, number));
}
