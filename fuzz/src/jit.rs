//! jitdumps and perf maps. They are read while they grow, and say the same however they are cut into writes.

use crate::Target;
use scoville_unwind::jit::{Changes, Table, dump, perf_map};
use std::ops::Range;

pub const DUMP: Target = Target {
    name: "jitdump",
    check: |bytes| {
        check(bytes, || {
            let mut reader = dump::Reader::default();
            move |pending, changes| reader.read(pending, changes)
        })
    },
    seeds: || vec![dump()],
    words: b"DTiJ|\xff\0|\x40\0\0\0|\xff\xff\xff\xff\xff\xff\xff\xff",
};

pub const PERF_MAP: Target = Target {
    name: "perf-map",
    check: |bytes| check(bytes, || perf_map::read),
    seeds: || vec![b"0x7f10 20 JS:*f /a.js:3:15\r\n7f20 8 py::g\n7f00 100 over both\n".into()],
    words: b"\n| |0x|ffffffffffffffff|10000000",
};

/// A function's lines, its code, and its move to another address.
fn dump() -> Vec<u8> {
    let record = |kind: u32, words: &[u64], rest: &[u8]| {
        let body = [&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>(), rest].concat();
        [&kind.to_le_bytes()[..], &(body.len() as u32 + 8).to_le_bytes(), &body].concat()
    };
    let header = [0x4a69_5444u32, 1, 40, 62, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    let lines = record(2, &[1, 0x1000, 1, 0x1040, 7], b"a.jl\0");
    let (load, moved) = (record(0, &[2, 0, 0, 0x1000, 32, 0], b"f\0"), record(1, &[3, 0, 0, 0x1000, 0x2000, 32], b""));
    [header, lines, load, moved].concat()
}

fn check<R: FnMut(&mut Vec<u8>, &mut Changes)>(bytes: &[u8], reader: impl Fn() -> R) {
    let size = 1 + bytes.len() % 49;
    assert_eq!(read_in_pieces(bytes, size, reader()), read_in_pieces(bytes, usize::MAX, reader()));
}

/// The ranges found, and the count of damaged records.
fn read_in_pieces(
    bytes: &[u8],
    size: usize,
    mut read: impl FnMut(&mut Vec<u8>, &mut Changes),
) -> (Vec<Range<u64>>, usize) {
    let (mut pending, mut changes, mut table) = (Vec::new(), Changes::default(), Table::default());
    for piece in bytes.chunks(size) {
        pending.extend(piece);
        read(&mut pending, &mut changes);
    }
    let ranges: Vec<_> = changes.list.iter().map(|change| change.range.clone()).collect();
    table.learn(changes.list, 0..1);
    table.advance(u64::MAX);
    assert!(ranges.iter().all(|range| table.at(range.start).is_none_or(|(found, _)| found.contains(&range.start))));
    (ranges, changes.damaged)
}
