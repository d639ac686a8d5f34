//! What the program copied at one sample, as memory to walk.

use super::program::copy;
use scoville_events::{Fault, Fields, Memory, ReadError};
use scoville_vm::route::{END, Keep, THREAD_POINTER};

type Piece<'a> = (u64, &'a [u8]);

pub struct Copied<'a> {
    pub thread_pointer: u64,
    /// Whether the route was followed to its end.
    pub is_whole: bool,
    pub roots: Vec<u64>,
    /// Both by address.
    moving: Vec<Piece<'a>>,
    lasting: Vec<Piece<'a>>,
}

/// The process as it is now. It refuses an object that has been replaced since the sample.
pub struct Checked<'a> {
    lasting: &'a [Piece<'a>],
    process: &'a dyn Memory,
}

impl<'a> Copied<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let word = |offset: usize| Fields(bytes.get(offset..)?).u64();
        let (thread_pointer, is_whole) =
            (word(8 * usize::from(THREAD_POINTER))?, word(copy::NEXT_STEP as usize)? == END.into());
        let mut copied = Self { thread_pointer, is_whole, roots: Vec::new(), moving: Vec::new(), lasting: Vec::new() };
        let mut pieces = Fields(bytes.get(copy::PIECES as usize..word(copy::USED as usize)? as usize)?);
        while let Some(address) = pieces.u64() {
            let (length, kind) = (pieces.u32()? as usize, pieces.u32()?);
            let piece = (address, &pieces.bytes(length.next_multiple_of(8))?[..length]);
            copied.roots.extend((kind == Keep::Root as u32).then_some(address));
            if kind == Keep::Lasting as u32 { &mut copied.lasting } else { &mut copied.moving }.push(piece);
        }
        copied.moving.sort_unstable_by_key(|&(address, _)| address);
        copied.lasting.sort_unstable_by_key(|&(address, _)| address);
        copied.lasting.dedup();
        Some(copied)
    }

    pub fn checked(&'a self, process: &'a dyn Memory) -> Checked<'a> {
        Checked { lasting: &self.lasting, process }
    }
}

impl Memory for Copied<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        /// A piece may overlap the next few.
        const NEIGHBOURS: usize = 4;
        let before = &self.moving[..self.moving.partition_point(|&(start, _)| start <= address)];
        let part = |&(start, bytes): &Piece<'_>| {
            bytes.get((address - start) as usize..)?.get(..buffer.len()).map(<[u8]>::to_vec)
        };
        let fault = if self.is_whole { Fault::NotCopied } else { Fault::PastTheCopy };
        buffer
            .copy_from_slice(&before.iter().rev().take(NEIGHBOURS).find_map(part).ok_or(ReadError { address, fault })?);
        Ok(())
    }
}

impl Memory for Checked<'_> {
    /// A piece may run past the end of its object. So only a read that holds its start is compared with it.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.process.read(address, buffer)?;
        for &(start, then) in &self.lasting[self.lasting.partition_point(|&(start, _)| start < address)..] {
            let Some(now) = buffer.get((start - address) as usize..) else { break };
            if now.iter().zip(then).any(|(now, then)| now != then) {
                return Err(ReadError { address, fault: Fault::Replaced });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoville_events::Region;

    fn copy_of(next_step: u8, pieces: &[(u64, Keep, u64)]) -> Vec<u8> {
        let mut words = vec![0; copy::NEXT_STEP as usize / 8];
        words.extend([next_step.into(), copy::PIECES as u64 + 24 * pieces.len() as u64]);
        words.extend(pieces.iter().flat_map(|&(address, keep, word)| [address, 8 | (keep as u64) << 32, word]));
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    #[test]
    fn frames_come_only_from_the_copy_and_replaced_code_is_refused() {
        let pieces = [(200, Keep::Root, 7), (100, Keep::Moving, 5), (8, Keep::Lasting, 1), (16, Keep::Lasting, 9)];
        let (whole, cut) = (copy_of(END, &pieces), copy_of(3, &pieces));
        let (whole, cut) = (Copied::parse(&whole).unwrap(), Copied::parse(&cut).unwrap());
        let word = |memory: &dyn Memory, address| memory.u64_at(address).map_err(|error| error.fault);
        assert_eq!(whole.roots, [200]);
        assert_eq!([100, 200, 104].map(|address| word(&whole, address)), [Ok(5), Ok(7), Err(Fault::NotCopied)]);
        assert_eq!(word(&cut, 8), Err(Fault::PastTheCopy));
        let process = Region { start: 0, bytes: [0u64, 1, 2].into_iter().flat_map(u64::to_le_bytes).collect() };
        assert_eq!(
            [0, 8, 16].map(|address| word(&whole.checked(&process), address)),
            [Ok(0), Ok(1), Err(Fault::Replaced)]
        );
    }
}
