//! A profile that is cut or changed anywhere gives all that came before, or a clear error.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use scoville_profile::*;

fn example() -> (Profile, Vec<u8>) {
    let mut bytes = Vec::new();
    let (meta, mut file) = (Meta { sampler: "perf".into(), ..Meta::default() }, Writer::new(&mut bytes));
    file.begin(&meta);
    let mut builder = Builder::new(meta, Detail::Times);
    let cycles = builder.add_event(EventType { name: "cycles".into(), unit: Unit::Count as i32 });
    let lock = builder.attributes(WaitReason::Lock.attributes());
    let module = builder.add_module(Module { path: b"/bin/x".to_vec(), ..Module::default() });
    let thread = builder.add_thread(Thread { pid: 1, tid: 1, ..Thread::default() });
    for step in 0..30 {
        let stack = builder.stack([Frame::Gap(Gap::NoUnwindInfo), Frame::Native { module, address: step % 7 }]);
        let (sample_type, attributes) = match step % 7 {
            0 => (cycles, NO_ATTRIBUTES),
            1 => (SampleType::Blocked, lock),
            _ => (SampleType::Cpu, NO_ATTRIBUTES),
        };
        builder.add_sample(Sample {
            time_ns: step * 1000,
            weight: 1000,
            thread,
            stack,
            count: 1,
            sample_type,
            attributes,
        });
        if step % 10 == 9 {
            builder.flush(&mut file);
        }
    }
    let frames =
        vec![NamedFrame { places: vec![Place::default()], ..NamedFrame::default() }; builder.profile().frames.len()];
    let profile = builder.finish(Names { functions: vec![Function::default()], frames, ..Names::default() });
    file.finish(&profile).unwrap();
    (profile, bytes)
}

fn assert_is_a_flagged_start_of(whole: &Profile, part: &Profile) {
    assert!(!part.whole && whole.samples.starts_with(&part.samples));
    assert_eq!(part.findings[0].code, "incomplete-profile");
}

#[test]
fn a_profile_reads_back_as_written() {
    let (profile, bytes) = example();
    assert_eq!(read(&bytes[..], Detail::Times).unwrap(), profile);
    assert_eq!(read(&bytes[..], Detail::Totals).unwrap().samples.len(), 7);
}

#[test]
fn a_cut_at_any_byte_keeps_what_was_flushed() {
    let (whole, bytes) = example();
    let mut kept = Vec::new();
    for length in 0..bytes.len() {
        match read(&bytes[..length], Detail::Times) {
            Ok(part) => {
                assert_is_a_flagged_start_of(&whole, &part);
                kept.push(part.samples.len());
            }
            Err(error) => assert!(matches!(error, ReadError::NoRecords) && kept.is_empty()),
        }
    }
    kept.dedup();
    assert_eq!(kept, [0, 10, 20, 30]);
}

#[test]
fn a_newer_format_says_so() {
    let (_, mut bytes) = example();
    bytes[8] = 99;
    assert!(read(&bytes[..], Detail::Times).unwrap_err().to_string().contains("format version 99"));
}

/// Changes a byte of one chunk's body and makes its checksum right again.
fn forged(bytes: &[u8], which: usize, position: usize, value: u8) -> Vec<u8> {
    let (mut out, mut rest) = (chunk::header(), &bytes[12..]);
    for index in 0.. {
        let Ok(chunk::Next::Chunk { kind, mut body }) = chunk::next(&mut rest) else { break };
        if index == which {
            let length = body.len();
            body[position % length] = value;
        }
        out.extend(chunk::encode(kind, &body).unwrap());
    }
    out
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_changed_byte_is_noticed(position in any::<usize>(), change in 1..=255u8) {
        let (whole, mut bytes) = example();
        let position = 12 + position % (bytes.len() - 12);
        bytes[position] ^= change;
        if let Ok(part) = read(&bytes[..], Detail::Times) {
            assert_is_a_flagged_start_of(&whole, &part);
        }
    }

    #[test]
    fn every_id_of_a_forged_profile_can_be_followed(which in 1..5usize, position in any::<usize>(), value in any::<u8>()) {
        let mut profile = read(&forged(&example().1, which, position, value)[..], Detail::Times).unwrap();
        if profile.is_named() {
            let mut sum = Sum::new(&profile, Detail::Times);
            sum.add(&profile);
            profile = sum.finish().profile;
        }
        for sample in &profile.samples {
            prop_assert!((sample.thread as usize) < profile.threads.len());
            prop_assert!(profile.frames_of(sample.stack).all(|frame| (frame as usize) < profile.frames.len()));
        }
    }
}
