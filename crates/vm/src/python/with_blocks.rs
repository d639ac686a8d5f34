//! The `with` statements whose bodies a frame is in.
//!
//! A running frame does not record the top of its stack, and a slot is filled before `__enter__` returns. So the
//! slots tell nothing by themselves. The handlers that an exception would reach do: each `with` has one for exactly
//! as long as its body runs, and that handler's depth is the place of its `__exit__`.

use super::frames::{STACK_REF_TAG_BITS, bytecode_offset};
use super::memo::Memo;
use super::objects::{Kind, Object, Objects};
use super::offsets::FUNC_CODE;
use super::stacks::{Frame, Shape};
use crate::WalkError;

/// A `with` statement that has been entered.
#[derive(Clone, Copy)]
pub struct WithBlock {
    pub manager: u64,
    /// The code of its `__exit__`, if that is written in Python.
    pub exit_code: Option<u64>,
}

/// A place in the bytecode. Most threads are at one of a few.
#[derive(Clone, Copy)]
struct Site {
    shape: Shape,
    /// A bit for each slot of the value stack that belongs to an entered `with`.
    slots: u64,
}

/// An entry of `co_exceptiontable`. Positions count units of two bytes.
struct Handler {
    target: u64,
    depth: u64,
}

pub struct WithBlocks<'a> {
    objects: &'a Objects<'a>,
    sites: Memo<Site, 128>,
}

impl<'a> WithBlocks<'a> {
    pub fn new(objects: &'a Objects<'a>) -> Self {
        Self { objects, sites: Memo::new() }
    }

    /// Goes through the frame's blocks from the innermost, until one is wanted.
    pub fn any(
        &self,
        frame: &Frame,
        mut is_wanted: impl FnMut(WithBlock) -> Result<bool, WalkError>,
    ) -> Result<bool, WalkError> {
        let (stack, mut slots) = self.slots(frame)?;
        while let Some(index) = slots.checked_ilog2() {
            slots ^= 1 << index;
            if let Some(block) = self.block_at(stack.wrapping_add(8 * u64::from(index)))?
                && is_wanted(block)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn block_at(&self, slot: u64) -> Result<Option<WithBlock>, WalkError> {
        let objects = self.objects;
        let value_at = |slot| objects.memory.u64_at(slot).map(|value| value & !STACK_REF_TAG_BITS);
        let (manager, function) = match value_at(slot)? {
            0 => return Ok(None),
            // From 3.14 the method is not bound: it lies under its `self`.
            manager if objects.offsets.minor >= 14 => (manager, value_at(slot.wrapping_sub(8))?),
            method => {
                let method = objects.any(method)?;
                let Some(manager) = bound_self(&method) else { return Ok(None) };
                if method.class.kind == Kind::Builtin {
                    return Ok(Some(WithBlock { manager, exit_code: None }));
                }
                // `im_func`
                (manager, method.field(0))
            }
        };
        let function: Object = objects.any(function)?;
        let exit_code = (function.class.kind == Kind::Function).then(|| match objects.offsets.minor {
            9 => function.field(0),
            _ => function.field(FUNC_CODE),
        });
        Ok(Some(WithBlock { manager, exit_code }))
    }

    /// The address of the value stack, and a bit for each slot that may hold an `__exit__`.
    fn slots(&self, frame: &Frame) -> Result<(u64, u64), WalkError> {
        let objects = self.objects;
        if objects.offsets.minor < 11 {
            return Ok((frame.value_stack(objects, Shape::default()), slots_of_blocks(frame, objects.offsets.minor)?));
        }
        let offset = bytecode_offset(objects.layout, objects.memory, frame.code, |at| frame.head.field(at))?;
        // A frame that has not started is just before its code.
        let Ok(offset) = u64::try_from(offset) else { return Ok((0, 0)) };
        // No two code objects overlap, so the sum stands for one instruction.
        let site = self.sites.get_or_read(frame.code.wrapping_add(offset), || self.read_site(frame, offset))?;
        Ok((frame.value_stack(objects, site.shape), site.slots))
    }

    fn read_site(&self, frame: &Frame, offset: u64) -> Result<Site, WalkError> {
        const CO_EXCEPTIONTABLE: u64 = 24;
        const MOST_HANDLERS: usize = 64;
        let Objects { memory, layout, offsets, .. } = *self.objects;
        let with_except_start = match offsets.minor {
            ..13 => 49,
            13 => 44,
            14 => 43,
            _ => 41,
        };
        let object = self.objects.field(frame.code, CO_EXCEPTIONTABLE)?;
        let mut room = [0; 8192];
        let table = room.get_mut(..memory.field(object, layout.ob_size())? as usize);
        let table = table.ok_or(WalkError::Mismatch("exception table"))?;
        let mut site = Site { shape: Shape::default(), slots: 0 };
        if !table.is_empty() {
            memory.read(object.wrapping_add(layout.ob_sval()), table)?;
        }
        let bytecode = frame.position(self.objects).wrapping_sub(offset);
        let mut position = offset / 2;
        for _ in 0..MOST_HANDLERS {
            let Some(handler) = handler_at(table, position) else {
                if site.slots != 0 {
                    site.shape = Shape::of(self.objects, frame.code)?;
                }
                return Ok(site);
            };
            // The handler of a `with` begins with `PUSH_EXC_INFO` and `WITH_EXCEPT_START`.
            if memory.u8_at(bytecode.wrapping_add(2 * handler.target + 2))? == with_except_start {
                site.slots |= slot_under(handler.depth)?;
            }
            // What a handler raises goes to the next one out.
            position = handler.target;
        }
        Err(WalkError::Mismatch("outermost handler"))
    }
}

/// The object that a method is bound to.
pub fn bound_self(method: &Object) -> Option<u64> {
    // It is `m_self` in the one, and `im_self` in the other.
    matches!(method.class.kind, Kind::Builtin | Kind::Method).then(|| method.field(8))
}

/// Until 3.10 a frame has a stack of `PyTryBlock`s. That of a `try` is alike, but has no `__exit__` of its own.
fn slots_of_blocks(frame: &Frame, minor: u8) -> Result<u64, WalkError> {
    const SETUP_FINALLY: u64 = 122;
    const CO_MAXBLOCKS: u64 = 20;
    let (f_iblock, f_blockstack) = if minor == 9 { (112, 120) } else { (104, 112) };
    let mut slots = 0;
    for index in 0..u64::from(frame.head.field(f_iblock) as u32).min(CO_MAXBLOCKS) {
        // Three `int`s: the type, the handler and the level.
        let block = f_blockstack + 12 * index;
        if u64::from(frame.head.field(block) as u32) == SETUP_FINALLY {
            slots |= slot_under(frame.head.field(block + 4) >> 32)?;
        }
    }
    Ok(slots)
}

fn slot_under(depth: u64) -> Result<u64, WalkError> {
    match depth {
        0 => Ok(0),
        1..=64 => Ok(1 << (depth - 1)),
        _ => Err(WalkError::Mismatch("depth of a handler")),
    }
}

fn handler_at(mut table: &[u8], position: u64) -> Option<Handler> {
    loop {
        let (start, length) = (varint(&mut table)?, varint(&mut table)?);
        let (target, depth_and_lasti) = (varint(&mut table)?, varint(&mut table)?);
        if (start..start + length).contains(&position) {
            return Some(Handler { target, depth: depth_and_lasti >> 1 });
        }
    }
}

/// Each byte has six bits of the number, the highest first.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    const CONTINUES: u8 = 0x40;
    let mut value = 0u32;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value << 6 | u32::from(byte & 0x3f);
        if byte & CONTINUES == 0 {
            return Some(value.into());
        }
    }
}
