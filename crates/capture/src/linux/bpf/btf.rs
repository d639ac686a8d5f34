//! Where the running kernel keeps a few fields of a task, from its own description of its types.
//!
//! The format is <https://docs.kernel.org/bpf/btf.html>.

use scoville_events::{Arch, Fields};

const STRUCT: u32 = 4;
const UNION: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskOffsets {
    pub mm: i32,
    /// Within `mm_struct`.
    pub mm_start_stack: i32,
    pub mm_end_code: i32,
    pub thread_pointer: i32,
}

struct Type<'a> {
    name: u32,
    kind: u32,
    /// For a structure: each member's name, type and offset in bits.
    rest: &'a [u8],
}

struct Btf<'a> {
    /// Ids count from 1.
    types: Vec<Type<'a>>,
    strings: &'a [u8],
}

fn next_type<'a>(fields: &mut Fields<'a>) -> Option<Type<'a>> {
    let (name, info, _size) = (fields.u32()?, fields.u32()?, fields.u32()?);
    let (kind, count) = (info >> 24 & 0x7f, info as usize & 0xff_ffff);
    let length = match kind {
        2 | 7..=12 | 16 | 18 => 0,
        1 | 14 | 17 => 4,
        3 => 12,
        6 | 13 => 8 * count,
        STRUCT | UNION | 15 | 19 => 12 * count,
        // The length of a newer kind is unknown. The types that we need come early.
        _ => return None,
    };
    Some(Type { name, kind, rest: fields.bytes(length)? })
}

impl<'a> Btf<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        const MAGIC: u16 = 0xeb9f;
        let mut header = Fields(bytes);
        let (magic, _version, length) = (header.u16()?, header.u16()?, header.u32()?);
        let body = bytes.get(length as usize..).filter(|_| magic == MAGIC)?;
        let mut section = || body.get(header.u32()? as usize..)?.get(..header.u32()? as usize);
        let (mut types, strings) = (Fields(section()?), section()?);
        Some(Self { types: std::iter::from_fn(|| next_type(&mut types)).collect(), strings })
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        let text = self.strings.get(name as usize..).unwrap_or_default();
        text.strip_prefix(wanted.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }

    /// A member's offset in bits, and its type. It may lie within a member that has no name.
    fn member(&self, within: &Type, wanted: &str, depth_left: u8) -> Option<(u32, &Type<'a>)> {
        let mut members = Fields(if matches!(within.kind, STRUCT | UNION) { within.rest } else { &[] });
        loop {
            // The top byte of an offset may hold the width of a bit field.
            let (name, id, offset) = (members.u32()?, members.u32()?, members.u32()? & 0xff_ffff);
            let its_type = self.types.get((id as usize).checked_sub(1)?)?;
            if self.is_named(name, wanted) {
                return Some((offset, its_type));
            }
            if name == 0
                && let Some((inner, found)) = self.member(its_type, wanted, depth_left.checked_sub(1)?)
            {
                return Some((offset + inner, found));
            }
        }
    }

    fn offset(&self, structure: &str, path: &[&str]) -> Option<i32> {
        let mut within = self.types.iter().find(|one| one.kind == STRUCT && self.is_named(one.name, structure))?;
        let mut bits = 0;
        for name in path {
            let (offset, its_type) = self.member(within, name, 8)?;
            (bits, within) = (bits + offset, its_type);
        }
        i32::try_from(bits / 8).ok()
    }
}

impl TaskOffsets {
    pub fn in_btf(bytes: &[u8]) -> Option<Self> {
        let btf = Btf::parse(bytes)?;
        let to_thread_pointer: &[&str] = match Arch::HOST {
            Arch::X86_64 => &["thread", "fsbase"],
            Arch::Arm64 => &["thread", "uw", "tp_value"],
        };
        Some(Self {
            mm: btf.offset("task_struct", &["mm"])?,
            mm_start_stack: btf.offset("mm_struct", &["start_stack"])?,
            mm_end_code: btf.offset("mm_struct", &["end_code"])?,
            thread_pointer: btf.offset("task_struct", to_thread_pointer)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `struct outer { int other; struct { int other; int wanted; }; }`
    fn example() -> Vec<u8> {
        let strings = b"\0outer\0other\0wanted\0";
        let int = [0, 1 << 24, 4, 32];
        let inner = [0, STRUCT << 24 | 2, 8, 7, 1, 0, 13, 1, 32];
        let outer = [1, STRUCT << 24 | 2, 12, 7, 1, 0, 0, 2, 32];
        let header = [0x1_eb9f, 24, 0, 88, 88, strings.len() as u32];
        [&header[..], &int, &inner, &outer].concat().into_iter().flat_map(u32::to_le_bytes).chain(*strings).collect()
    }

    #[test]
    fn a_member_is_found_inside_a_nameless_one_and_damage_is_no_panic() {
        let offset = |bytes: &[u8], name| Btf::parse(bytes)?.offset("outer", &[name]);
        assert_eq!(["wanted", "other", "want"].map(|name| offset(&example(), name)), [Some(8), Some(0), None]);
        for (position, value) in (0..example().len()).flat_map(|position| [0, 2, 3, 255].map(|value| (position, value)))
        {
            let mut damaged = example();
            damaged[position] = value;
            assert_eq!(offset(&damaged, "absent"), None);
        }
    }
}
