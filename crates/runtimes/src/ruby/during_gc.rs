//! Reads from the code of `rb_during_gc` where the collector keeps its flag. The structures on the way
//! differ between builds, and that function is only a few loads and a shift.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use scoville_binary::Image;
use scoville_events::Arch;
use scoville_vm::ruby::DuringGc;

pub fn find(image: &Image) -> Option<DuringGc> {
    const MOST_INSTRUCTIONS: usize = 16;
    let function = image.exported("rb_during_gc").filter(|_| image.arch == Arch::X86_64)?;
    let instructions = Decoder::with_ip(64, image.bytes_from(function)?, function, DecoderOptions::NONE);
    let (mut start, mut loads, mut bit) = (None, Vec::new(), None);
    for instruction in instructions.into_iter().take(MOST_INSTRUCTIONS) {
        let is_global = instruction.is_ip_rel_memory_operand() && start.is_none();
        match (instruction.mnemonic(), instruction.op1_kind()) {
            (Mnemonic::Lea, OpKind::Memory) if is_global => start = Some(instruction.ip_rel_memory_address()),
            (Mnemonic::Mov, OpKind::Memory) if is_global => {
                start = Some(instruction.ip_rel_memory_address());
                loads.push(0);
            }
            (Mnemonic::Mov | Mnemonic::Movzx, OpKind::Memory) => loads.push(instruction.memory_displacement64()),
            (Mnemonic::Shr, OpKind::Immediate8) if instruction.immediate8() < 8 => bit = Some(instruction.immediate8()),
            (Mnemonic::Endbr64 | Mnemonic::Test | Mnemonic::Je | Mnemonic::And, _) => {}
            (Mnemonic::Ret, _) => {
                // The last load is the flag's byte, and each before it a pointer.
                let mut path = DuringGc { start: start?, offset: loads.pop()?, bit: bit?, ..DuringGc::default() };
                for (index, offset) in loads.into_iter().enumerate() {
                    *path.pointers.get_mut(index)? = Some(offset);
                }
                return Some(path);
            }
            _ => return None,
        }
    }
    None
}
