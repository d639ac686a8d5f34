//! The same loops on x86-64 and arm64. Registers 0 to 3 are RAX, RDX, RCX and RBX, or X0 to X3.

use scoville_events::{Arch, Region, Registers};
use scoville_machine::{Code, Cycle, Flow, Predecessors, Probe, describe};
use scoville_profile::{HotInstruction, InstructionKind};

const ARCHES: [Arch; 2] = [Arch::X86_64, Arch::Arm64];

/// `top: add dword ptr [rax], 1; add rax, rdx; cmp rax, rcx; jne top; ret`
/// `top: ldr w5, [x0]; add x0, x0, x1; cmp x0, x2; b.ne top; ret`
const STRIDED: [&str; 2] = ["8300014801d04839c875f5c3", "050040b90000018b1f0002eba1ffff54c0035fd6"];
/// `top: movss xmm0, [rax+rdx*4]; mulss xmm0, xmm1; movss [rbx+rdx*4], xmm0; inc rdx; cmp rdx, rcx; jne top; ret`
/// `top: ldr s0, [x0, x1, lsl 2]; fmul s0, s0, s1; str s0, [x3, x1, lsl 2]; add x1, x1, 1; cmp x1, x2; b.ne top; ret`
const SCALED: [&str; 2] =
    ["f30f100490f30f59c1f30f11049348ffc24839ca75eac3", "007861bc0008211e607821bc210400913f0002eb61ffff54c0035fd6"];
/// `top: movups xmm0, [rax]; mulps xmm0, xmm1; movups [rax], xmm0; add rax, 16; cmp rax, rcx; jne top; ret`
/// `top: ldr q0, [x0]; fmul v0.4s, v0.4s, v1.4s; str q0, [x0], 16; cmp x0, x2; b.ne top; ret`
const PACKED: [&str; 2] =
    ["0f10000f59c10f11004883c0104839c875eec3", "0000c03d00dc216e0004813c1f0002eb81ffff54c0035fd6"];
/// `top: mov rax, [rax]; test rax, rax; jne top; ret`
/// `top: ldr x0, [x0]; cbnz x0, top; ret`
const CHAINED: [&str; 2] = ["488b004885c075f8c3", "000040f9e0ffffb5c0035fd6"];
/// `top: addsd xmm0, [rax]; add rax, 8; cmp rax, rcx; jne top; ret`
/// `top: fadd d0, d0, d1; ldr d1, [x0], 8; cmp x0, x2; b.ne top; ret`
const SUMMED: [&str; 2] = ["f20f58004883c0084839c875f3c3", "0028611e018440fc1f0002eba1ffff54c0035fd6"];
/// `top: div rbx; xor edx, edx; dec rcx; jne top; ret`
/// `top: udiv x5, x0, x3; subs x2, x2, 1; b.ne top; ret`
const DIVIDED: [&str; 2] = ["48f7f331d248ffc975f6c3", "0508c39a420400f1c1ffff54c0035fd6"];
/// `top: mov rsi, [rax]; cmp rsi, rbx; jae fail; add rax, 8; cmp rax, rcx; jne top; ret; fail: call fail`
/// `top: ldr x5, [x0], 8; cmp x5, x3; b.hs fail; cmp x0, x2; b.ne top; ret; fail: bl fail`
const CHECKED: [&str; 2] =
    ["488b304839de730a4883c0084839c875efc3e8fbffffff", "058440f8bf0003eb820000541f0002eb81ffff54c0035fd600000094"];

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

/// Of the first instruction.
fn examine(arch: Arch, bytes: &[u8], registers: [u64; 4]) -> (Option<HotInstruction>, Option<Probe>) {
    let code = Code { arch, bytes_from: &|address| bytes.get(address as usize..) };
    let hot = describe(code, 0, &|op| matches!(op.step.flow, Flow::Call(_)).then(|| "fail".to_owned()));
    (hot, Cycle::through(code, 0).map(|cycle| cycle.probe(&Registers::in_order(0, registers), &Region::default(), 0)))
}

fn on_both(loops: [&str; 2], registers: [u64; 4], check: impl Fn(HotInstruction, Probe)) {
    for (arch, hex) in ARCHES.into_iter().zip(loops) {
        println!("{arch:?}");
        let (hot, probe) = examine(arch, &bytes(hex), registers);
        check(hot.unwrap(), probe.unwrap());
    }
}

#[test]
fn a_stride_comes_from_a_register() {
    on_both(STRIDED, [1 << 30, 4096, (1 << 30) + 101 * 4096, 0], |_, probe| {
        assert_eq!((probe.stride, probe.passes_left, probe.address), (Some(4096), Some(100), Some(1 << 30)));
        assert!(!probe.is_dense && !probe.is_elementwise);
    });
}

#[test]
fn a_loop_is_elementwise_unless_a_store_feeds_a_later_load() {
    for (target, is_elementwise) in [(0x9000, true), (0x1000, true), (0x1004, false)] {
        on_both(SCALED, [0x1000, 7, 1000, target], |hot, probe| {
            assert_eq!((probe.is_elementwise, hot.in_loop.unwrap().vector_bytes), (is_elementwise, 0));
        });
    }
    on_both(PACKED, [0x1000, 0, 0x2000, 0], |hot, probe| {
        assert!(probe.is_elementwise && hot.in_loop.unwrap().vector_bytes == 16);
    });
}

#[test]
fn chains_and_divisions_are_told_from_the_code_alone() {
    use InstructionKind::*;
    for (loops, kind) in [(CHAINED, ChainedAccess), (SUMMED, SerialSum), (DIVIDED, FixedDivision), (SCALED, Other)] {
        on_both(loops, [0x1000, 1, 0x2000, 7], |hot, _| assert_eq!(hot.kind(), kind));
    }
}

#[test]
fn a_branch_to_a_failure_is_a_check() {
    on_both(CHECKED, [0x1000, 0, 0x2000, 9], |hot, _| {
        let found = hot.in_loop.unwrap();
        assert_eq!((found.checks, found.check_instructions, found.branches, &*found.failure), (1, 2, 1, "fail"));
    });
}

#[test]
fn a_sample_moves_back_only_where_one_instruction_leads() {
    let function = Predecessors::of(Arch::Arm64, &bytes(CHECKED[1]), 0x100);
    let moved = [0x100, 0x104, 0x10c, 0x114, 0x118].map(|address| function.before(address));
    assert_eq!(moved, [None, Some(0x100), Some(0x108), Some(0x110), Some(0x108)]);
    // `nop; top: dec rcx; jne top; rep movsb; ret`
    let function = Predecessors::of(Arch::X86_64, &bytes("9048ffc975fbf3a4c3"), 0);
    assert_eq!([1, 4, 6, 8].map(|address| function.before(address)), [None, Some(1), None, Some(6)]);
}

proptest::proptest! {
    #[test]
    fn any_bytes_in_a_loop_are_examined(body: [[u8; 4]; 6], registers: [u64; 4]) {
        for (arch, back) in ARCHES.into_iter().zip(["ebe6", "faffff17"]) {
            let code = [body.concat(), bytes(back)].concat();
            let (hot, probe) = examine(arch, &code, registers);
            assert_eq!(hot.is_some_and(|hot| hot.in_loop.is_some()), probe.is_some());
            assert!(Predecessors::of(arch, &code, 0).before(code.len() as u64).is_none());
        }
    }
}
