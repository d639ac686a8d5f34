//! Loops that compute more slowly than the CPU could.

use crate::loops::{Diagnosis, HotLoop};
use crate::memory::OWN_CACHE;
use crate::spot::{percent, ratio};
use scoville_profile::{Divisor, InstructionKind, Loop};
use scoville_runtimes::advice::code;

/// Of its loop's time.
const MUCH_OF_LOOP: f64 = 0.3;
const SOME_OF_LOOP: f64 = 0.15;
/// A CPU does about so many instructions while one addition finishes.
const BESIDE_A_SUM: usize = 8;
/// Vectors gain nothing in a shorter loop.
const LEAST_PASSES: u64 = 16;
const LEAST_CHECKING: f64 = 0.25;

pub fn diagnose<'p>(hot_loop: &HotLoop<'p>) -> Option<Diagnosis<'p>> {
    division(hot_loop).or_else(|| {
        let shape = hot_loop.shape().filter(|shape| shape.calls == 0)?;
        serial_sum(hot_loop, shape).or_else(|| checks(hot_loop, shape)).or_else(|| vectors(hot_loop, shape))
    })
}

fn division<'p>(hot_loop: &HotLoop<'p>) -> Option<Diagnosis<'p>> {
    let (hot, weight) = hot_loop.part(MUCH_OF_LOOP, |hot| match hot.facts.kind() {
        InstructionKind::Division => hot.operands.divisor() != Divisor::Any,
        kind => [InstructionKind::FixedDivision, InstructionKind::FixedFloatDivision].contains(&kind),
    })?;
    let (by, fix) = match (hot.facts.kind(), hot.operands.divisor()) {
        (InstructionKind::FixedFloatDivision, _) => {
            ("a number that the loop does not change", "multiply by its reciprocal, which changes the rounding")
        }
        (_, Divisor::SamePowerOfTwo) => (
            "the same power of two in each sample",
            "make the divisor a constant, or use a mask or a shift if it is always a power of two",
        ),
        (_, Divisor::Same) => {
            ("the same number in each sample", "make the divisor a constant, or work out a multiplier for it once")
        }
        _ => (
            "a number that the loop does not change",
            "work out a multiplier for it before the loop, or count along in place of dividing",
        ),
    };
    let part = hot
        .facts
        .in_loop
        .as_ref()
        .map(|_| format!(", and that takes {} of the loop's time", percent(ratio(weight, hot_loop.weight))));
    let evidence = format!("it divides by {by}{}", part.unwrap_or_default());
    Some(Diagnosis { code: code::DIVISION, spot: hot.spot, weight, evidence, fix: Some(fix.to_owned()) })
}

fn is_long(hot_loop: &HotLoop) -> bool {
    hot_loop.part(0.5, |hot| hot.operands.passes.is_some_and(|passes| passes >= LEAST_PASSES)).is_some()
}

fn serial_sum<'p>(hot_loop: &HotLoop<'p>, shape: &Loop) -> Option<Diagnosis<'p>> {
    // A CPU finishes a short pass in one go, so its samples scatter. They gather on the loads if memory is the limit.
    let waits_for_memory =
        hot_loop.part(0.5, |hot| hot.operands.stride.is_some() || hot.operands.is_scattered).is_some();
    let least = if waits_for_memory { MUCH_OF_LOOP } else { SOME_OF_LOOP };
    let (hot, _) = hot_loop.of_kind(least, InstructionKind::SerialSum)?;
    let work = shape.addresses.len().saturating_sub(shape.check_instructions as usize);
    let evidence = "each addition waits for the one before it, and the loop has little else to do".to_owned();
    (work <= BESIDE_A_SUM * shape.longest_sum as usize && shape.branches == 1 && is_long(hot_loop)).then_some(
        Diagnosis { code: code::DEPENDENCY_CHAIN, spot: hot.spot, weight: hot_loop.weight, evidence, fix: None },
    )
}

/// Whether the loop could work on vectors, and is not only waiting for memory.
fn suits_vectors(hot_loop: &HotLoop, shape: &Loop) -> bool {
    let computes = shape.computations >= 2 * shape.accesses;
    shape.branches == 1
        && shape.computations > 0
        && hot_loop.part(0.5, |hot| hot.operands.is_elementwise).is_some()
        && is_long(hot_loop)
        && (computes || hot_loop.footprint_bytes().is_some_and(|bytes| bytes < 2 * OWN_CACHE))
}

fn checks<'p>(hot_loop: &HotLoop<'p>, shape: &Loop) -> Option<Diagnosis<'p>> {
    let (checking, all, failure) = (shape.check_instructions, shape.addresses.len(), &shape.failure);
    // Checks cost nothing while the CPU waits for the result of the pass before.
    let is_held_up = all < BESIDE_A_SUM * shape.longest_chain as usize;
    let is_much = shape.checks >= 2 && !is_held_up && ratio(checking.into(), all as u64) >= LEAST_CHECKING;
    let blocks_vectors = shape.checks > 0 && shape.vector_bytes == 0 && suits_vectors(hot_loop, shape);
    let effect = if blocks_vectors { "keep it from being vectorized" } else { "slow it down" };
    let evidence = format!(
        "{checking} of the loop's {all} instructions are checks, such as for `{failure}`, and they probably {effect}"
    );
    let spot = hot_loop.body().filter(|_| is_much || blocks_vectors)?;
    Some(Diagnosis { code: code::RUNTIME_CHECKS, spot, weight: hot_loop.weight, evidence, fix: None })
}

fn vectors<'p>(hot_loop: &HotLoop<'p>, shape: &Loop) -> Option<Diagnosis<'p>> {
    let spot = hot_loop.body().filter(|_| suits_vectors(hot_loop, shape) && !hot_loop.has_intrinsics())?;
    let (code, evidence) = match (shape.vector_bytes, hot_loop.profile.meta.vector_bytes) {
        (0, _) => (
            code::NOT_VECTORIZED,
            "the loop takes its arrays' elements in order, and computes on one at a time".to_owned(),
        ),
        // Compilers choose 256 bits over 512 on purpose.
        (16, widest @ 32..) => (
            code::NARROW_VECTORS,
            format!("the loop computes on 128 bits at a time, and this CPU can take {}", 8 * widest),
        ),
        _ => return None,
    };
    Some(Diagnosis { code, spot, weight: hot_loop.weight, evidence, fix: None })
}
