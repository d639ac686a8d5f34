//! The object file of every function that Julia has compiled, which it keeps until it exits.
//!
//! `JITDebugInfoRegistry`, in <https://github.com/JuliaLang/julia/blob/v1.10.0/src/debug-registry.h>, begins with a
//! `std::map` from the address of each code section, highest first, to its object and its size.

use scoville_binary::{Image, inspect};
use scoville_events::{JitRegistry, KeptObject, Memory, read_bytes};

/// Exported by the code generator.
const MARK: &str = "jl_getFunctionInfo_impl";
const POINTER: &str = "_ZL13DebugRegistry";
// In libstdc++'s map, and in one of its nodes.
const ROOT: u64 = 16;
const LEFT: u64 = 16;
const NODE_FIELDS: usize = 5;
/// A tree that is being rebalanced may lead in a circle.
const DEEPEST: usize = 64;
const LARGEST_OBJECT: u64 = 256 << 20;
/// Where an entry's object has the address and the length of its bytes. 1.10 has LLVM's `ObjectFile`, and 1.12 a
/// `LazyObjectInfo`, whose bytes are compressed until Julia needs them.
const BUFFERS: [u64; 2] = [16, 0];

pub fn is_code_generator(image: &Image) -> bool {
    image.exported(MARK).is_some()
}

pub fn of(image: &Image) -> Option<JitRegistry> {
    let address = is_code_generator(image).then(|| inspect::symbol(image, POINTER))??;
    Some(JitRegistry { address, find })
}

fn find(memory: &dyn Memory, pointer: u64, address: u64) -> Option<KeptObject> {
    let mut node = memory.field(memory.u64_at(pointer).ok()?, ROOT).ok()?;
    for _ in 0..DEEPEST {
        let mut fields = [[0; 8]; NODE_FIELDS];
        memory.read(Some(node).filter(|&node| node != 0)?.wrapping_add(LEFT), fields.as_flattened_mut()).ok()?;
        let [higher, lower, start, object, size] = fields.map(u64::from_le_bytes);
        let code = start..start.checked_add(size)?;
        if code.contains(&address) {
            let bytes = BUFFERS.iter().find_map(|&offset| buffer(memory, object.wrapping_add(offset)))?;
            return Some(KeptObject { bytes, code });
        }
        node = if address > start { higher } else { lower };
    }
    None
}

/// Read by the wrong layout, a length is an address or an address is a length, and either fails.
fn buffer(memory: &dyn Memory, fields: u64) -> Option<Vec<u8>> {
    let length = memory.field(fields, 8).ok().filter(|length| (1..=LARGEST_OBJECT).contains(length))?;
    let start = memory.u64_at(fields).ok().filter(|&start| memory.u8_at(start).is_ok())?;
    read_bytes(memory, start, length as usize).ok()
}
