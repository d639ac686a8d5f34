//! The way from a thread's own storage to its control frames.

use super::layout::{Layout, cfp, ec, env, iseq};
use crate::route::{END, FIRST_FREE, Keep, Route, Slot, Step, THREAD_POINTER, ZERO};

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
    // A method that is written in C has no instruction sequence.
    route.set(6, frame(0).if_null(ISEQ, 10, 8));
    route.set(7, frame(size).if_null(ISEQ, 10, 8));
    route.set(8, Step::read(ISEQ, iseq::BODY, 8, Keep::Lasting).load(0, BODY).then(9));
    let location = iseq::LOCATION_CODE_LOCATION + 8 - iseq::LOCATION_PATHOBJ;
    route.set(9, Step::read(BODY, iseq::LOCATION_PATHOBJ, location, Keep::Lasting).then(10));
    route.set(10, scope.branch(is_outermost, END, 7));
    route
}
