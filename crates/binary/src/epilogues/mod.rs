//! Unwind rules for x86-64 code that has no unwind table, such as the kernels of a BLAS, of oneDNN and of XLA.
//!
//! It follows the code from an address to a `ret`, and notes where the stack pointer and each saved register come
//! from on the way. Any way there will do, since a function leaves the same frame on all of them. It needs no symbol
//! and no start of the function.

mod state;

use crate::UnwindRule;
use iced_x86::{Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic};
use rustc_hash::FxHashSet;
use state::{Found, State};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

const MOST_INSTRUCTIONS: usize = 50_000;

/// Some of the code from an address on. It is empty where there is none.
pub type Fetch<'a, 'code> = &'a dyn Fn(u64) -> Cow<'code, [u8]>;

/// What has been found so far, by runs of instructions: the end of each, and its rule if it has one.
#[derive(Clone, Default)]
pub struct Epilogues(BTreeMap<u64, (u64, Option<Rc<Found>>)>);

/// An instruction that was reached, the one before it, and the registers that it changes.
struct Reached {
    range: Range<u64>,
    before: Option<usize>,
    changes: u32,
}

enum Outcome {
    /// With the instruction that the rule was found at.
    Rule(Rc<Found>, usize),
    FrameLost,
    NoReturn,
}

impl Epilogues {
    pub fn rule_at(&self, address: u64) -> Option<&UnwindRule> {
        Some(&self.known(address)?.as_ref()?.rule)
    }

    fn known(&self, address: u64) -> Option<&Option<Rc<Found>>> {
        self.0.range(..=address).next_back().filter(|(_, (end, _))| address < *end).map(|(_, (_, found))| found)
    }

    /// Other code has taken the place.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.0.extract_if(range.clone(), |_, _| true).for_each(drop);
    }

    /// Returns whether the address has gained a rule.
    pub fn follow(&mut self, address: u64, is_return_address: bool, fetch: Fetch) -> bool {
        if self.known(address).is_some() {
            return false;
        }
        let mut reached = Vec::new();
        match self.search(address, is_return_address, fetch, &mut reached) {
            Outcome::Rule(found, last) => {
                let mut way: Vec<_> = std::iter::successors(Some(last), |&index| reached[index].before).collect();
                way.reverse();
                // The rule holds until an instruction has changed what it reads.
                let first_change = way.iter().position(|&index| reached[index].changes & found.reads != 0);
                way.truncate(first_change.map_or(way.len(), |position| position + 1));
                self.note(way.into_iter().map(|index| reached[index].range.clone()), Some(&found));
            }
            Outcome::NoReturn => self.note(reached.into_iter().map(|one| one.range), None),
            Outcome::FrameLost => {}
        }
        if self.known(address).is_none() {
            self.0.insert(address, (address.saturating_add(1), None));
        }
        self.rule_at(address).is_some()
    }

    fn note(&mut self, instructions: impl Iterator<Item = Range<u64>>, found: Option<&Rc<Found>>) {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for range in instructions.filter(|range| self.known(range.start).is_none()) {
            match runs.last_mut().filter(|run| run.end == range.start) {
                Some(run) => run.end = range.end,
                None => runs.push(range),
            }
        }
        self.0.extend(runs.into_iter().map(|run| (run.start, (run.end, found.cloned()))));
    }

    fn search(&self, start: u64, is_return_address: bool, fetch: Fetch, reached: &mut Vec<Reached>) -> Outcome {
        let (mut factory, mut seen) = (InstructionInfoFactory::new(), FxHashSet::default());
        let mut outcome = Outcome::NoReturn;
        let mut branches = vec![(start, None, State::new(is_return_address))];
        while let Some((address, mut before, mut state)) = branches.pop() {
            let code = fetch(address);
            let mut decoder = Decoder::with_ip(64, &code, address, DecoderOptions::NONE);
            while reached.len() < MOST_INSTRUCTIONS && !seen.contains(&decoder.ip()) {
                if let Some((Some(found), last)) = self.known(decoder.ip()).zip(before)
                    && state.is_as_it_began(found.reads)
                {
                    return Outcome::Rule(found.clone(), last);
                }
                let one = decoder.decode();
                if decoder.last_error() == DecoderError::NoMoreBytes && one.ip() != address {
                    branches.push((one.ip(), before, state));
                    break;
                }
                if one.is_invalid() {
                    break;
                }
                seen.insert(one.ip());
                let (index, returns) = (reached.len(), one.flow_control() == FlowControl::Return);
                let changes = if returns { 0 } else { state.run(&one, &mut factory) };
                reached.push(Reached { range: one.ip()..one.next_ip(), before: before.replace(index), changes });
                if returns && state.has_run_into_another_function() {
                    outcome = Outcome::FrameLost;
                } else if returns {
                    let found = state.found().filter(|_| one.op_count() == 0);
                    return found.map_or(Outcome::FrameLost, |found| Outcome::Rule(Rc::new(found), index));
                }
                if matches!(one.flow_control(), FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) {
                    branches.push((one.near_branch_target(), before, state.clone()));
                }
                if !goes_on(&one) {
                    break;
                }
            }
        }
        outcome
    }
}

/// A system call may end the thread, or start one on another stack.
fn goes_on(one: &Instruction) -> bool {
    use FlowControl::{Call, ConditionalBranch, IndirectCall, Next};
    matches!(one.flow_control(), Next | ConditionalBranch | Call | IndirectCall)
        && !matches!(one.mnemonic(), Mnemonic::Syscall | Mnemonic::Hlt)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CfaRule, RegisterRule};

    const OPEN: [u8; 15] = [
        0x48, 0x83, 0xec, 0x10, // sub rsp, 16
        0x48, 0x89, 0x1c, 0x24, // mov [rsp], rbx
        0x48, 0x89, 0xe3, // mov rbx, rsp
        0x48, 0x83, 0xe4, 0xc0, // and rsp, -64
    ];
    /// `dec rdi`, and `jne` back to it.
    const LOOP: [u8; 5] = [0x48, 0xff, 0xcf, 0x75, 0xfb];
    /// `mov rsp, rbx`, `pop rbx`, `pop rax`, `ret`
    const CLOSE: [u8; 6] = [0x48, 0x89, 0xdc, 0x5b, 0x58, 0xc3];

    /// The code comes a few bytes at a time.
    fn rule(epilogues: &mut Epilogues, code: &[u8], address: u64) -> Option<UnwindRule> {
        let fetch = |address| code.iter().skip(address as usize).take(9).copied().collect();
        epilogues.follow(address, false, &fetch);
        epilogues.rule_at(address).cloned()
    }

    #[test]
    fn a_kernel_that_aligns_its_stack_has_a_rule_at_every_instruction_in_any_order() {
        let code = [&OPEN[..], &LOOP, &CLOSE].concat();
        // Each address, with `rsp` and `rbx` there, and whether the caller's `rbx` is on the stack. The CFA is 1008.
        let states = [
            (0, 1000, 0, false),
            (4, 984, 0, false),
            (8, 984, 0, true),
            (11, 984, 984, true),
            (18, 960, 984, true),
            (23, 984, 984, true),
            (24, 992, 0, false),
            (25, 1000, 0, false),
        ];
        for order in [states.to_vec(), states.into_iter().rev().collect()] {
            let mut epilogues = Epilogues::default();
            for (address, rsp, rbx, is_saved) in order {
                let rule = rule(&mut epilogues, &code, address).unwrap();
                let right =
                    [(7, rsp), (3, rbx)].map(|(register, value)| CfaRule::Offset { register, offset: 1008 - value });
                assert!(right.contains(&rule.cfa), "{address}: {:?}", rule.cfa);
                assert_eq!(
                    rule.registers,
                    Vec::from_iter(is_saved.then_some((3, RegisterRule::SavedAt(-24)))),
                    "{address}"
                );
            }
        }
    }

    #[test]
    fn a_stack_pointer_that_is_kept_in_memory_is_read_from_there() {
        // `mov rsp, [rsp+8]`, `pop rbp`, `ret`
        let code = [&LOOP[..], &[0x48, 0x8b, 0x64, 0x24, 0x08, 0x5d, 0xc3]].concat();
        let rule = rule(&mut Epilogues::default(), &code, 0).unwrap();
        assert!(matches!(rule.cfa, CfaRule::Expression(_)));
        assert_eq!(rule.registers, [(6, RegisterRule::SavedAt(-16))]);
    }

    #[test]
    fn a_stack_pointer_is_followed_through_a_slot_that_is_yet_to_be_aligned() {
        // `mov rax, rsp`, `and rsp, -64`, `mov [rsp], rax`, `mov rsp, [rsp]`, `ret`
        let code = [0x48, 0x89, 0xe0, 0x48, 0x83, 0xe4, 0xc0, 0x48, 0x89, 0x04, 0x24, 0x48, 0x8b, 0x24, 0x24, 0xc3];
        let mut epilogues = Epilogues::default();
        assert!(matches!(rule(&mut epilogues, &code, 11).unwrap().cfa, CfaRule::Expression(_)));
        assert_eq!(rule(&mut epilogues, &code, 7).unwrap().cfa, CfaRule::Offset { register: 0, offset: 8 });
        assert_eq!(rule(&mut epilogues, &code, 0).unwrap().cfa, CfaRule::Offset { register: 7, offset: 8 });
    }

    #[test]
    fn code_that_never_returns_or_loses_its_frame_has_no_rule() {
        let (endless, by_table) = (&[0xeb, 0xfe][..], &[0xff, 0xe0, 0xc3][..]);
        // A call that never returns, and then the next function.
        let aborting = &[0xe8, 0, 0, 0, 0, 0x55, 0x5d, 0xc3][..];
        // `add rsp, rax`, `ret`
        let by_a_variable = &[0x48, 0x01, 0xc4, 0xc3][..];
        for code in [endless, by_table, aborting, by_a_variable, &[]] {
            assert!(rule(&mut Epilogues::default(), code, 0).is_none(), "{code:x?}");
        }
    }

    #[test]
    fn new_code_in_an_old_place_gets_its_own_rule() {
        let mut epilogues = Epilogues::default();
        rule(&mut epilogues, &[0x5b, 0xc3], 0).unwrap();
        epilogues.forget(&(0..4096));
        assert_eq!(rule(&mut epilogues, &[0xc3], 0).unwrap().cfa, CfaRule::Offset { register: 7, offset: 8 });
    }
}
