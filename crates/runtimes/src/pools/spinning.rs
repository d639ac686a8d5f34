//! Tells a busy wait from work by the instructions around it, so that it needs no symbols.

use scoville_binary::{Image, UnwindTables, disassemble, inspect};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

/// A busy loop's instructions lie within this many bytes of its hint.
const NEAR: u64 = 48;
/// OpenBLAS has a row of eight `nop`s in place of a hint. Padding is made of longer ones on x86, and is shorter on arm64.
const NOPS_FOR_A_HINT: usize = 8;

const MPI_WAITS: [&str; 11] = [
    "opal_progress",
    "ucp_worker_progress",
    "MPIDI_progress_test",
    "MPIDI_CH3I_Progress",
    "PMPI_Barrier",
    "PMPI_Probe",
    "PMPI_Recv",
    "PMPI_Wait",
    "PMPI_Waitall",
    "PMPI_Waitany",
    "PMPI_Waitsome",
];

enum Rule {
    /// The library only schedules, so a function with a hint in it waits, and so does all that it calls there.
    FunctionsWithHints,
    /// The library computes too. It waits near a hint, and in the function that a worker starts in.
    NearHints,
    /// It polls under these functions, through any other library.
    Under(Vec<Range<u64>>),
}

pub struct Spinning {
    rule: Rule,
    /// The setting that makes it sleep instead.
    pub fix: &'static str,
    /// By the start of each function that has been asked about, the addresses of its hints.
    hints: RefCell<BTreeMap<u64, Vec<u64>>>,
}

impl Spinning {
    fn new(rule: Rule, fix: &'static str) -> Self {
        Self { rule, fix, hints: RefCell::default() }
    }

    pub(super) fn of_openmp(is_gnu: bool) -> Self {
        let fix = match is_gnu {
            true => {
                "Set OMP_WAIT_POLICY=passive. If the threads' work is uneven, even it out or lower OMP_NUM_THREADS."
            }
            false => {
                "Set OMP_WAIT_POLICY=passive or KMP_BLOCKTIME=0. If the threads' work is uneven, even it out or lower \
                 OMP_NUM_THREADS."
            }
        };
        Self::new(Rule::FunctionsWithHints, fix)
    }

    pub(super) fn of_tbb() -> Self {
        Self::new(
            Rule::FunctionsWithHints,
            "Give each task more work, or use fewer threads through `tbb::global_control`.",
        )
    }

    pub(super) fn of_openblas(image: &Image) -> Self {
        // A build for OpenMP ignores its own settings.
        let imports = image.section(".dynstr");
        let fix = match imports.is_some_and(|names| memchr::memmem::find(&names.data, b"omp_get_max_threads").is_some())
        {
            true => "Set OMP_NUM_THREADS=1, or to the number of cores that are really free.",
            false => "Set OPENBLAS_THREAD_TIMEOUT=4, or for small matrices OPENBLAS_NUM_THREADS=1.",
        };
        Self::new(Rule::NearHints, fix)
    }

    pub(super) fn of_mpi(image: &Image) -> Self {
        let fix = "Even out the ranks' work. To lend a waiting rank's core to others, set OMPI_MCA_mpi_yield_when_idle=1 \
                   for Open MPI or I_MPI_WAIT_MODE=1 for Intel MPI.";
        Self::new(Rule::Under(inspect::functions_named(image, &MPI_WAITS)), fix)
    }

    /// Whether a frame at this address makes a wait of whatever runs under it.
    pub fn polls_under(&self, address: u64) -> bool {
        matches!(&self.rule, Rule::Under(functions) if functions.iter().any(|function| function.contains(&address)))
    }

    /// `run` holds the addresses of the library's frames that are executing, innermost first.
    /// `is_whole_stack` is whether the thread began in the last of them.
    pub fn waits_in(&self, image: &Image, tables: &UnwindTables, run: &[u64], is_whole_stack: bool) -> bool {
        let has_hint = |address: u64, within: u64| {
            let Some(function) = tables.function_at(address) else { return false };
            let mut known = self.hints.borrow_mut();
            let hints = known.entry(function.start).or_insert_with(|| hints_in(image, function));
            hints.iter().any(|hint| hint.abs_diff(address) <= within)
        };
        match (&self.rule, run) {
            (Rule::FunctionsWithHints, _) => run.iter().any(|&address| has_hint(address, u64::MAX)),
            (Rule::NearHints, [_]) if is_whole_stack => true,
            (Rule::NearHints, &[innermost, ..]) => has_hint(innermost, NEAR),
            _ => false,
        }
    }
}

fn hints_in(image: &Image, function: Range<u64>) -> Vec<u64> {
    let code = image.bytes_in(function.clone()).unwrap_or_default();
    let (mut hints, mut nops) = (Vec::new(), 0);
    for instruction in disassemble::instructions(image.arch, code, function.start) {
        nops = if instruction.text == "nop" { nops + 1 } else { 0 };
        let mnemonic = instruction.text.split(' ').next().unwrap_or_default();
        if nops == NOPS_FOR_A_HINT || ["pause", "tpause", "umwait", "yield", "wfe"].contains(&mnemonic) {
            hints.push(instruction.range.start);
        }
    }
    hints
}
