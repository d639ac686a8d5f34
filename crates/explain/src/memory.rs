//! Loops that wait for memory.

use crate::counted::{MANY_CACHE_MISSES, per_second};
use crate::loops::{Diagnosis, Hot, HotLoop};
use crate::spot::{percent, ratio};
use scoville_profile::{InstructionKind, Profile, SampleType, Sharing};
use scoville_runtimes::advice::code;

/// Of its loop's time.
const MOST_OF_LOOP: f64 = 0.4;
/// A step of two cache lines leaves most of what is fetched unused.
const LARGE_STRIDE: u64 = 128;
/// Less than this stays in a core's own cache, and less than the second may stay in the shared one.
pub const OWN_CACHE: u64 = 2 << 20;
const SHARED_CACHE: u64 = 16 << 20;

fn size(bytes: u64) -> String {
    match bytes {
        _ if bytes.is_multiple_of(1 << 20) => format!("{} MiB", bytes >> 20),
        _ if bytes.is_multiple_of(1 << 10) => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} bytes"),
    }
}

/// The estimate has a ceiling, and counts a buffer again each time that it is allocated elsewhere.
fn range(hot: &Hot) -> String {
    format!(
        "roughly {} of addresses over the run",
        size(1 << hot.operands.footprint_bytes.unwrap_or(0).max(OWN_CACHE).ilog2())
    )
}

/// Threads that take turns on one core do not fight for a cache line.
fn uses_several_cores(profile: &Profile) -> bool {
    let cpu = profile.samples.iter().filter(|sample| sample.sample_type == SampleType::Cpu);
    cpu.map(|sample| sample.weight as f64).sum::<f64>() > 1.15 * profile.summary.duration_ns as f64
}

pub fn diagnose<'p>(hot_loop: &HotLoop<'p>) -> Option<Diagnosis<'p>> {
    let found = |code, (hot, weight): (&Hot<'p>, u64), what: String, fix| {
        let evidence = format!("{what}, and that takes {} of the loop's time", percent(ratio(weight, hot_loop.weight)));
        let evidence = if hot.facts.in_loop.is_some() { evidence } else { what };
        Some(Diagnosis { code, spot: hot.spot, weight, evidence, fix })
    };
    let part = |is_meant: &dyn Fn(&Hot) -> bool| hot_loop.part(MOST_OF_LOOP, is_meant);
    let shared =
        |sharing| part(&|hot| hot.operands.sharing() == sharing).filter(|_| uses_several_cores(hot_loop.profile));
    let ranges_over = |hot: &Hot, bytes| hot.operands.footprint_bytes.is_some_and(|footprint| footprint >= bytes);
    if let Some(part) = shared(Sharing::CacheLine) {
        let what = "threads write to different addresses in one cache line at the same time".to_owned();
        return found(code::FALSE_SHARING, part, what, None);
    }
    if let Some(part) = shared(Sharing::Address).filter(|(hot, _)| hot.facts.kind() == InstructionKind::Atomic) {
        return found(
            code::CONTENDED_ATOMIC,
            part,
            "threads update one atomic value at the same time".to_owned(),
            None,
        );
    }
    if let Some(part) = part(&|hot| hot.facts.kind() == InstructionKind::ChainedAccess && ranges_over(hot, OWN_CACHE)) {
        let what = format!("each load needs the address that the last one fetched, across {}", range(part.0));
        return found(code::POINTER_CHASING, part, what, None);
    }
    let stride = |hot: &Hot| hot.operands.stride.map_or(0, i64::unsigned_abs);
    // In an unrolled loop, the neighbours of an instruction take the bytes that it leaves out.
    let skips = |hot: &Hot| stride(hot) >= LARGE_STRIDE && !hot.operands.is_dense && ranges_over(hot, OWN_CACHE);
    if let Some(part) = part(&skips) {
        let fix = match hot_loop.source_loops(&part.0.spot)[..] {
            _ if part.0.operands.has_dense_array => {
                "work in small tiles, or find an order of the loops that suits every array; another is walked in order, so a swap may only move the stride".to_owned()
            }
            [.., outer, inner] if !hot_loop.opens_several_loops(&part.0.spot, inner) => {
                format!("make the inner loop walk along memory, as by swapping the loops at lines {outer} and {inner}")
            }
            _ => "make the inner loop walk along memory: swap the loops, or change the data's layout".to_owned(),
        };
        let what = format!("each step moves {} through memory", size(stride(part.0)));
        return found(code::STRIDED_ACCESS, part, what, Some(fix));
    }
    let (least_bytes, misses) = match hot_loop.rates.cache_misses {
        Some(rate) if rate < MANY_CACHE_MISSES => return None,
        Some(rate) => (OWN_CACHE, format!("misses the cache {}", per_second(rate))),
        None => (SHARED_CACHE, "probably misses the cache".to_owned()),
    };
    let part = part(&|hot| hot.operands.is_scattered && ranges_over(hot, least_bytes))?;
    found(code::CACHE_MISSES, part, format!("it {misses} as it jumps about in {}", range(part.0)), None)
}
