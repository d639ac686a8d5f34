//! gcc gives the call that starts a parallel region no line, so it takes that of whatever code precedes it.
//! The function that holds the region's body begins on the `#pragma`, and is the call's first argument.

use crate::{Binary, Resolved, Symbolizer};
use scoville_binary::SourceFrame;
use scoville_binary::disassemble::{self, LONGEST_CALL};

pub struct ParallelRegions;

fn body_started_at(binary: &Binary, address: u64) -> Option<u64> {
    let before_return =
        binary.image.bytes_in(address.checked_sub(LONGEST_CALL as u64 - 1)?..address.checked_add(1)?)?;
    if !disassemble::ends_with_call(binary.image.arch, before_return) {
        return None;
    }
    let function = binary.function_range(address)?;
    let code = binary.image.bytes_in(function.clone())?;
    let body = disassemble::first_argument(binary.image.arch, code, function.start, address)?;
    let symbol = binary.symbols.at(body).filter(|symbol| symbol.range.start == body)?;
    memchr::memmem::find(&symbol.name, b"._omp_fn.").map(|_| body)
}

impl Symbolizer for ParallelRegions {
    fn refine(&self, binary: &Binary, address: u64, _: &[SourceFrame], places: &mut Vec<Resolved>) {
        // A line that leads through generated code has been rewritten, and is right.
        if let Some(caller) = places.last_mut()
            && let Some(body) = body_started_at(binary, address)
            && let Some(pragma) = binary.source_frames(body).first()
            && caller.line.as_ref().is_none_or(|line| line.generated.is_none())
        {
            caller.line = binary.line(pragma.file, pragma.line);
        }
    }
}
