//! The program that runs at each sample. It follows the process's [`Route`], and writes what it copied to the perf
//! buffer, just before the sample. It knows no language, and writes nothing to the process.

use super::assembler::Condition::{Above, Always, Below, Equal};
use super::assembler::Operation::{Add, And, Multiply, Or, ShiftLeft, ShiftRight, Subtract, Xor};
use super::assembler::Register::{self, R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10};
use super::assembler::Width::{Byte, Word};
use super::assembler::{Assembler, Label};
use super::btf::TaskOffsets;
use scoville_vm::route::{Keep, MOST_STEPS, Route, SLOTS, THREAD_POINTER, ZERO};
use std::os::fd::OwnedFd;

/// The verifier goes through every round, which takes time when the program is loaded.
const MOST_ROUNDS: i32 = 2048;

/// What the program writes: the slots, two words, and then the pieces.
pub mod copy {
    pub const NEXT_STEP: i16 = 8 * super::SLOTS as i16;
    pub const USED: i16 = NEXT_STEP + 8;
    pub const PIECES: i16 = USED + 8;
    /// Its address, then its length and its kind in 32 bits each. Its bytes follow, padded to whole words.
    pub const PIECE_HEAD: i16 = 16;
    /// A perf record holds less than 64 KiB.
    pub const LARGEST: i32 = 62 << 10;
}

/// A step in the table of routes. A slot is given by its offset.
mod step {
    pub const MASK: i16 = 0;
    pub const OFFSET: i16 = 8;
    pub const LENGTH_AND_KIND: i16 = 16;
    pub const KEPT_BYTES: i16 = 24;
    pub const WITHIN: i16 = 32;
    pub const FROM: i16 = 40;
    pub const INDEX: i16 = 41;
    pub const ADDRESS_TO: i16 = 42;
    pub const LOADS: [i16; 2] = [43, 45];
    pub const TESTED: i16 = 47;
    pub const NEXT: i16 = 49;
    pub const SIZE: usize = 56;
}

pub const ROUTE_SIZE: usize = MOST_STEPS * step::SIZE;

/// The numbers of the kernel's helpers, from `linux/bpf.h`.
mod helper {
    pub const MAP_LOOKUP_ELEM: i32 = 1;
    pub const GET_SMP_PROCESSOR_ID: i32 = 8;
    pub const PERF_EVENT_OUTPUT: i32 = 25;
    pub const GET_CURRENT_TASK: i32 = 35;
    pub const PROBE_READ_USER: i32 = 112;
    pub const PROBE_READ_KERNEL: i32 = 113;
}

const KEY_SHIFT: i32 = 32;

const ROUNDS: Register = R6;
const STEP: Register = R7;
const ROUTE: Register = R8;
const COPY: Register = R9;

/// Places on the program's stack.
const CONTEXT: i16 = -8;
const KEY: i16 = -16;
const PIECE: i16 = -24;

pub struct Maps {
    /// By [`key`].
    pub routes: OwnedFd,
    /// By CPU, the room for one copy.
    pub copies: OwnedFd,
    /// By CPU, the perf event that takes it.
    pub outputs: OwnedFd,
}

/// A fork keeps it, an exec changes it, and no PID namespace hides it. Without address randomisation, two programs
/// can have the same stack.
pub fn key(stack_start: u64, code_end: u64) -> u64 {
    stack_start ^ code_end << KEY_SHIFT
}

pub fn encode(route: &Route) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(ROUTE_SIZE);
    for one in &route.0 {
        let kept = if one.keep == Keep::Nothing { 0 } else { copy::PIECE_HEAD as u64 + one.length.next_multiple_of(8) };
        let words = [!one.tag_bits, one.offset, one.length | (one.keep as u64) << 32, kept, one.test.2];
        bytes.extend(words.into_iter().flat_map(u64::to_le_bytes));
        bytes.extend([one.from, one.index, one.address_to].map(|slot| 8 * slot));
        bytes.extend(one.loads.into_iter().flat_map(|(offset, slot)| [offset as u8, 8 * slot]));
        bytes.extend([8 * one.test.0, 8 * one.test.1]);
        bytes.extend(one.next);
        bytes.resize(bytes.len().next_multiple_of(step::SIZE), 0);
    }
    bytes
}

pub fn assemble(maps: &Maps, task: TaskOffsets) -> Vec<u64> {
    let mut code = Assembler::default();
    let [round, send, leave] = [(); 3].map(|()| code.label());
    begin(&mut code, maps, task, leave);
    code.place(round);
    take_step(&mut code, send);
    code.compute(Add, ROUNDS, 1);
    code.jump(Below, ROUNDS, MOST_ROUNDS, round);

    code.place(send);
    code.load(Word, R1, R10, CONTEXT);
    code.set_map(R2, &maps.outputs);
    // `BPF_F_CURRENT_CPU` is 32 ones.
    code.set(R3, -1);
    code.compute(ShiftRight, R3, 32);
    code.set(R4, COPY);
    code.load(Word, R5, COPY, copy::USED);
    code.jump(Above, R5, copy::LARGEST, leave);
    code.call(helper::PERF_EVENT_OUTPUT);

    // The ordinary sample follows.
    code.place(leave);
    code.set(R0, 1);
    code.exit();
    code.finish()
}

/// Reads the word at `offset` from the kernel address in R3.
fn read_kernel(code: &mut Assembler, offset: i32, (base, place): (Register, i16)) {
    code.compute(Add, R3, offset);
    code.set_sum(R1, base, place.into());
    code.set(R2, 8);
    code.call(helper::PROBE_READ_KERNEL);
}

fn look_up(code: &mut Assembler, map: &OwnedFd, to: Register, if_absent: Label) {
    code.set_map(R1, map);
    code.set_sum(R2, R10, KEY.into());
    code.call(helper::MAP_LOOKUP_ELEM);
    code.jump(Equal, R0, 0, if_absent);
    code.set(to, R0);
}

fn begin(code: &mut Assembler, maps: &Maps, task: TaskOffsets, leave: Label) {
    const TASK: Register = R7;
    code.store(R10, CONTEXT, R1);
    code.call(helper::GET_CURRENT_TASK);
    code.set(TASK, R0);
    code.set(R3, TASK);
    read_kernel(code, task.mm, (R10, KEY));
    code.load(Word, R3, R10, KEY);
    read_kernel(code, task.mm_end_code, (R10, PIECE));
    code.load(Word, R3, R10, KEY);
    read_kernel(code, task.mm_start_stack, (R10, KEY));
    code.load(Word, R1, R10, PIECE);
    code.compute(ShiftLeft, R1, KEY_SHIFT);
    code.load(Word, R2, R10, KEY);
    code.compute(Xor, R1, R2);
    code.store(R10, KEY, R1);
    look_up(code, &maps.routes, ROUTE, leave);
    code.call(helper::GET_SMP_PROCESSOR_ID);
    code.store(R10, KEY, R0);
    look_up(code, &maps.copies, COPY, leave);
    code.set(R3, TASK);
    read_kernel(code, task.thread_pointer, (COPY, 8 * i16::from(THREAD_POINTER)));
    code.store(COPY, 8 * i16::from(ZERO), 0);
    code.store(COPY, copy::NEXT_STEP, 0);
    code.store(COPY, copy::USED, i32::from(copy::PIECES));
    code.set(ROUNDS, 0);
}

/// The verifier follows the path without a jump first, and can keep only so many others waiting. So the way out is that path.
fn leave_unless_below(code: &mut Assembler, register: Register, bound: i32, leave: Label) {
    let go_on = code.label();
    code.jump(Below, register, bound, go_on);
    code.jump(Always, R0, 0, leave);
    code.place(go_on);
}

/// The address of the slot that a field of the step names.
fn find_slot(code: &mut Assembler, to: Register, field: i16) {
    code.load(Byte, to, STEP, field);
    code.compute(And, to, 8 * (SLOTS as i32 - 1));
    code.compute(Add, to, COPY);
}

fn load_slot(code: &mut Assembler, to: Register, field: i16) {
    find_slot(code, to, field);
    code.load(Word, to, to, 0);
}

fn compute_with(code: &mut Assembler, operation: super::assembler::Operation, target: Register, field: i16) {
    code.load(Word, R5, STEP, field);
    code.compute(operation, target, R5);
}

/// It has no branch but the two ways out, so the verifier sees each round once.
fn take_step(code: &mut Assembler, send: Label) {
    /// A length or an offset is one byte, and a word may be loaded from the last.
    const ROOM_FOR_A_PIECE: i32 = copy::PIECE_HEAD as i32 + 256 + 8;
    code.load(Word, STEP, COPY, copy::NEXT_STEP);
    leave_unless_below(code, STEP, MOST_STEPS as i32, send);
    code.compute(Multiply, STEP, step::SIZE as i32);
    code.compute(Add, STEP, ROUTE);
    code.load(Word, R1, COPY, copy::USED);
    leave_unless_below(code, R1, copy::LARGEST - ROOM_FOR_A_PIECE, send);
    code.compute(Add, R1, COPY);
    code.store(R10, PIECE, R1);

    load_slot(code, R3, step::FROM);
    compute_with(code, And, R3, step::MASK);
    load_slot(code, R2, step::INDEX);
    code.compute(ShiftLeft, R2, 3);
    code.compute(Add, R3, R2);
    compute_with(code, Add, R3, step::OFFSET);
    find_slot(code, R2, step::ADDRESS_TO);
    code.store(R2, 0, R3);

    code.store(R1, 0, R3);
    code.load(Word, R2, STEP, step::LENGTH_AND_KIND);
    code.store(R1, 8, R2);
    code.compute(And, R2, 0xff);
    code.compute(Add, R1, i32::from(copy::PIECE_HEAD));
    code.call(helper::PROBE_READ_USER);

    // A read that fails gives a negative number, and keeps no piece.
    code.compute(ShiftRight, R0, 63);
    code.compute(Xor, R0, 1);
    compute_with(code, Multiply, R0, step::KEPT_BYTES);
    code.load(Word, R1, COPY, copy::USED);
    code.compute(Add, R1, R0);
    code.store(COPY, copy::USED, R1);

    for load in step::LOADS {
        code.load(Word, R1, R10, PIECE);
        code.load(Byte, R2, STEP, load);
        code.compute(Add, R1, R2);
        code.load(Word, R1, R1, copy::PIECE_HEAD);
        find_slot(code, R2, load + 1);
        code.store(R2, 0, R1);
    }

    // The top bit is set if the difference is huge, or is more than the test allows.
    load_slot(code, R1, step::TESTED);
    load_slot(code, R2, step::TESTED + 1);
    code.compute(Subtract, R1, R2);
    code.load(Word, R4, STEP, step::WITHIN);
    code.compute(Subtract, R4, R1);
    code.compute(Or, R4, R1);
    code.compute(ShiftRight, R4, 63);
    code.compute(Add, R4, STEP);
    code.load(Byte, R4, R4, step::NEXT);
    code.store(COPY, copy::NEXT_STEP, R4);
}
