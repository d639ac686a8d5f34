//! The way from a thread's own storage to its control frames.

use super::layout::{Layout, cfp, ec, env, iseq};
use crate::route::{CHECKED_FRAMES, END, FIRST_FREE, Keep, Route, Slot, Step, THREAD_POINTER, ZERO};

const CONTEXT: Slot = FIRST_FREE;
const STACK: Slot = FIRST_FREE + 1;
const STACK_SIZE: Slot = FIRST_FREE + 2;
const STACK_END: Slot = FIRST_FREE + 3;
const FRAME: Slot = FIRST_FREE + 4;
const EP: Slot = FIRST_FREE + 5;
const ISEQ: Slot = FIRST_FREE + 6;
const BODY: Slot = FIRST_FREE + 7;

pub fn of(layout: &Layout, context_slot: i64, during_gc_byte: Option<u64>) -> Route {
    let (mut route, size) = (Route::default(), layout.control_frame_size);
    let own = Step::follow(THREAD_POINTER, context_slot as u64, CONTEXT);
    route.set(0, own.if_null(CONTEXT, END, if layout.has_thread_local_ec { 2 } else { 1 }));
    route.set(1, Step::follow(CONTEXT, layout.thread_ec, CONTEXT).if_null(CONTEXT, END, 2));
    let context = Step::read(CONTEXT, 0, ec::CFP + 8, Keep::Root);
    route.set(2, context.load(ec::VM_STACK, STACK).load(ec::VM_STACK_SIZE, STACK_SIZE).then(3));
    route.set(3, Step { from: STACK, index: STACK_SIZE, address_to: STACK_END, ..Step::nothing() }.then(4));
    route.set(4, during_gc_byte.map_or(Step::nothing(), |byte| Step::read(ZERO, byte, 1, Keep::Moving)).then(5));
    route.set(5, Step::follow(CONTEXT, ec::CFP, FRAME).branch((STACK_END, FRAME, 0), END, 6));

    let is_outermost = (STACK_END, FRAME, size);
    let frame = |distance| {
        let fields = Step { address_to: FRAME, ..Step::read(FRAME, distance, cfp::EP + 8, Keep::Moving) };
        fields.load(cfp::ISEQ, ISEQ).load(cfp::EP, EP)
    };
    let scope = Step::read(EP, env::FLAGS.wrapping_neg(), env::FLAGS + 8, Keep::Moving);
    let mut number = 6;
    for depth in 0..CHECKED_FRAMES {
        // A method that is written in C has no instruction sequence.
        route.set(number, frame(if depth == 0 { 0 } else { size }).if_null(ISEQ, number + 3, number + 1));
        route.set(number + 1, Step::follow(ISEQ, iseq::BODY, BODY).then(number + 2));
        route.set(number + 2, Step::read(BODY, 0, iseq::ISEQ_ENCODED + 8, Keep::Lasting).then(number + 3));
        route.set(number + 3, scope.branch(is_outermost, END, number + 4));
        number += 4;
    }
    route.set(number, frame(size).then(number + 1));
    route.set(number + 1, scope.branch(is_outermost, END, number));
    route
}
