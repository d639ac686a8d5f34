//! A long list of samples, in a few bytes each.

use crate::{Batch, Sample};
use prost::Message;

const IN_ONE_BLOCK: usize = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packed {
    blocks: Vec<Vec<u8>>,
    latest: Vec<Sample>,
}

impl Packed {
    pub fn push(&mut self, sample: Sample) {
        self.latest.push(sample);
        if self.latest.len() == IN_ONE_BLOCK {
            let mut batch = Batch::default();
            batch.set_samples(&std::mem::take(&mut self.latest));
            self.blocks.push(lz4_flex::compress_prepend_size(&batch.encode_to_vec()).as_slice().to_vec());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Sample> {
        let unpack = |block: &Vec<u8>| {
            let bytes = lz4_flex::decompress_size_prepended(block).expect("`push` packed it");
            Batch::decode(&*bytes).expect("`push` encoded it").samples().collect::<Vec<_>>()
        };
        self.blocks.iter().flat_map(unpack).chain(self.latest.iter().copied())
    }
}
