//! Moves a timer's sample to the instruction that ran last, which is the one that took the time.

use crate::moment::Moment;
use crate::operands::{Executed, Tallies, Toucher};
use rustc_hash::FxHashMap;
use scoville_binary::inspect;
use scoville_events::{Origin, Snapshot};
use scoville_machine::{Code, Predecessors};
use scoville_profile::{Frame, ModuleId, Operands};
use scoville_unwind::{AddressSpace, Unwound};

const LONGEST_FUNCTION: u64 = 1 << 20;
/// Past so many bytes of code, all functions are read afresh.
const MOST_BYTES: u64 = 16 << 20;

/// It serves one window.
#[derive(Default)]
pub struct Blame {
    /// By the start of each function.
    functions: FxHashMap<(ModuleId, u64), Predecessors>,
    bytes: u64,
    /// By each address that was sampled: the one that gets its samples.
    moves: FxHashMap<(ModuleId, u64), u64>,
    tallies: Tallies,
}

impl Blame {
    fn before(&mut self, code: &scoville_unwind::Code, address: u64) -> Option<u64> {
        let (image, tables) = code.tables()?;
        // A JIT may leave a function that calls nothing out of its unwind table.
        let symbols = || if image.is_from_a_jit() { inspect::functions_where(image, |_| true) } else { Vec::new() };
        let range = tables.function_at(address).or_else(|| symbols().into_iter().find(|it| it.contains(&address)));
        let range = range.filter(|range| range.end - range.start <= LONGEST_FUNCTION)?;
        let (key, bytes) = ((code.module(), range.start), image.bytes_in(range.clone())?);
        if self.bytes > MOST_BYTES {
            (self.functions, self.bytes) = Default::default();
        }
        let function = self.functions.entry(key).or_insert_with(|| {
            self.bytes += bytes.len() as u64;
            Predecessors::of(image.arch, bytes, range.start)
        });
        function.before(address)
    }

    pub fn correct(
        &mut self,
        at: Moment,
        snapshot: &Snapshot,
        unwound: &mut Unwound,
        space: &AddressSpace,
        period_ns: u64,
    ) {
        // The kernel sets up every pending signal before it returns, and the agent's comes out on top.
        let has_pending_handlers = snapshot.origin == Origin::Signal && unwound.pending_handlers > 0;
        if has_pending_handlers && unwound.pending_handlers < unwound.frames.len() {
            unwound.frames.drain(..unwound.pending_handlers);
        }
        let Some(leaf) = unwound.frames.first_mut().filter(|_| snapshot.is_late) else { return };
        let (Frame::Native { module, address }, Some(placed)) = (leaf.frame, space.at(leaf.pc)) else { return };
        let Some(image) = placed.code.image() else { return };
        let copy = snapshot.copy().filter(|(registers, _)| registers.pc == leaf.pc);
        // A thread enters the kernel at the very instruction that faults.
        if snapshot.is_in_kernel || !snapshot.kernel.is_empty() {
            copy.into_iter()
                .for_each(|(registers, _)| self.tallies.add_system_call((module, address), image.arch, registers));
            return;
        }
        let known = self.moves.get(&(module, address)).copied();
        let blamed = known.unwrap_or_else(|| self.before(&placed.code, address).unwrap_or(address));
        self.moves.insert((module, address), blamed);
        leaf.frame = Frame::Native { module, address: blamed };
        if let Some((registers, stack)) = copy.filter(|_| blamed != address) {
            // A file that has been overwritten must not be read.
            let bytes_from = &|address| image.bytes_from(address);
            let code = || image.is_unchanged().then_some(Code { arch: image.arch, bytes_from });
            let executed = Executed { place: (module, blamed), code: &code, bias: placed.bias, registers, stack };
            self.tallies.add(executed, Toucher { pid: at.pid, tid: at.tid, time_ns: at.time_ns }, period_ns);
        }
    }

    pub fn finish(self) -> FxHashMap<(ModuleId, u64), Operands> {
        self.tallies.finish()
    }
}
