//! The readers of jitdumps and perf maps survive any bytes, however they are cut into writes.
//! `PROPTEST_CASES` makes this a long run.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use scoville_stack::jit::{News, Table, dump, perf_map};

fn dump_bytes() -> impl Strategy<Value = Vec<u8>> {
    let word = prop_oneof![0..4u64, Just(0x40), Just(0xff), Just(u64::MAX), any::<u64>()];
    let record = (0..4u32, prop::collection::vec(word, 1..12)).prop_map(|(kind, words)| {
        let body: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        [&kind.to_le_bytes()[..], &(body.len() as u32 + 8).to_le_bytes(), &body].concat()
    });
    let header: Vec<u8> =
        [0x4a69_5444u32, 1, 40, 62, 0, 0, 0, 0, 0, 0].into_iter().flat_map(u32::to_le_bytes).collect();
    (prop::collection::vec(record, 0..8), any::<Vec<u8>>())
        .prop_map(move |(records, tail)| [header.clone(), records.concat(), tail].concat())
}

/// The ranges found, and the count of damaged records.
fn read_in_pieces(
    bytes: &[u8],
    size: usize,
    mut read: impl FnMut(&mut Vec<u8>, &mut News),
) -> (Vec<std::ops::Range<u64>>, usize) {
    let (mut pending, mut news, mut table) = (Vec::new(), News::default(), Table::default());
    for piece in bytes.chunks(size) {
        pending.extend(piece);
        read(&mut pending, &mut news);
    }
    let ranges = news.changes.iter().map(|change| change.range.clone()).collect();
    table.learn(news.changes, 0..1);
    table.advance(u64::MAX);
    (ranges, news.damaged)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_dump_reads_the_same_in_any_pieces(bytes in dump_bytes(), size in 1..50usize) {
        let read = |size| {
            let mut reader = dump::Reader::default();
            read_in_pieces(&bytes, size, |pending, news| reader.read(pending, news))
        };
        prop_assert_eq!(read(size), read(usize::MAX));
    }

    #[test]
    fn a_map_reads_the_same_in_any_pieces(text in "([0-9a-fx]{0,17} ?[0-9a-f]{0,9} ?.{0,5}\r?\n?){0,8}", size in 1..50usize) {
        prop_assert_eq!(read_in_pieces(text.as_bytes(), size, perf_map::read), read_in_pieces(text.as_bytes(), usize::MAX, perf_map::read));
    }
}
