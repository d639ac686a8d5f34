//! Other profilers' files. One that opens must pass every check of a profile of our own.

use crate::Target;
use crate::profile::{check_profile, example_profile};
use scoville_export::{Format, export};
use scoville_profile::{Detail, Profile};
use scoville_report::{Combined, Query};
use scoville_symbolize::Options;
use std::io::{Read, Write};

pub const PPROF: Target = Target {
    name: "pprof",
    check: |bytes| {
        if let Ok((mut profile, places)) = scoville_pprof::read(bytes) {
            profile.names = scoville_symbolize::adopt(&profile, &places, &Options::default());
            check_profile(profile, bytes);
        }
    },
    seeds: || vec![example_pprof()],
    words: b"\xff\xff\xff\xff\x0f|\xff\xff\xff\xff\xff\xff\xff\xff\x7f|\x12\x00|\x22\x00|\x1b[2J",
};

pub const PERF_DATA: Target = Target {
    name: "perf-data",
    check: |bytes| {
        if let Some(profile) = read_perf_data(bytes) {
            check_profile(profile, bytes);
        }
    },
    seeds: || vec![example_perf_data(true), example_perf_data(false)],
    words: b"\xff\xff\xff\xff\xff\xff\xff\xff|\0\0\0\0\0\0\0\0|\x80\xff\xff\xff\xff\xff\xff\xff|\x51\0\0\0|\x28\xb5\x2f\xfd",
};

fn example_pprof() -> Vec<u8> {
    let packed = export(Format::Pprof, &Combined::new(example_profile()), &Query::default()).expect("it has CPU time");
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).expect("the export is gzipped");
    bytes
}

fn read_perf_data(bytes: &[u8]) -> Option<Profile> {
    let mut file = tempfile::tempfile().expect("there is a temporary folder");
    file.write_all(bytes).expect("there is room");
    scoville_record::read_perf_data(&file, Detail::Times, &Options::default(), &|_, _, _| ()).ok()
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A process that maps a file, is sampled twice in it, and ends.
fn example_perf_data(is_piped: bool) -> Vec<u8> {
    const IDS: u64 = 7 << 32 | 7;
    const USER_CONTEXT: u64 = -512i64 as u64;
    /// IP, TID, TIME, CALLCHAIN and PERIOD.
    const SAMPLE_TYPE: u64 = 0x127;
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    const FROM_USER: u64 = 2 << 32;
    let record =
        |kind: u64, body: &[u64]| words(&[&[kind | FROM_USER | (8 + 8 * body.len() as u64) << 48], body].concat());
    let text = |text: &[u8; 8]| u64::from_le_bytes(*text);
    let attr = [1 | 64 << 32, 0, 1000, SAMPLE_TYPE, 0, SAMPLE_ID_ALL, 0, 0];
    let data = [
        record(3, &[IDS, text(b"name\0\0\0\0"), IDS, 10]),
        record(1, &[IDS, 0x1000, 0x1000, 0, text(b"/none/a\0"), IDS, 20]),
        record(9, &[0x1010, IDS, 40, 1000, 3, USER_CONTEXT, 0x1010, 0x1020]),
        record(9, &[0x1010, IDS, 30, 1000, 0]),
        record(4, &[IDS, IDS, 50, IDS, 50]),
    ]
    .concat();
    if is_piped {
        return [words(&[text(b"PERFILE2"), 16]), record(64, &attr), data].concat();
    }
    let header = [text(b"PERFILE2"), 104, 80, 104, 80, 184, data.len() as u64, 0, 0, 0, 0, 0, 0];
    [words(&header), words(&attr), words(&[0, 0]), data].concat()
}

#[test]
fn the_examples_open() {
    for is_piped in [true, false] {
        let profile = read_perf_data(&example_perf_data(is_piped)).unwrap();
        let times: Vec<u64> = profile.samples.iter().map(|sample| sample.time_ns).collect();
        assert_eq!((profile.whole, &*profile.threads[0].name, times), (true, "name", vec![20, 30]));
    }
    assert_eq!(scoville_pprof::read(&example_pprof()[..]).unwrap().0.samples.len(), 3);
}
