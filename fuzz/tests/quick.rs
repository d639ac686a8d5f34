//! Each target on its seeds with a few changes, and on every input that once made it fail.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use scoville_fuzz::{TARGETS, Target};
use std::path::Path;

fn changed_seeds(target: &Target) -> impl Strategy<Value = Vec<u8>> {
    let piece =
        prop_oneof![select(Vec::from_iter(target.words().map(Vec::from))), any::<u8>().prop_map(|byte| vec![byte])];
    let changes = prop::collection::vec((any::<Index>(), piece, any::<bool>()), 0..4);
    (select((target.seeds)()), changes).prop_map(|(mut bytes, changes)| {
        for (place, piece, overwrites) in changes {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + if overwrites { piece.len() } else { 0 }).min(bytes.len()), piece);
        }
        bytes
    })
}

#[test]
fn every_check_holds_near_its_seeds() {
    for target in &TARGETS {
        let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&changed_seeds(target), |bytes| {
            (target.check)(&bytes);
            Ok(())
        });
        assert!(outcome.is_ok(), "{}: {outcome:?}", target.name);
    }
}

#[test]
fn every_check_holds_where_it_once_failed() {
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("found").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let target = TARGETS.iter().find(|target| path.extension().unwrap() == target.name).unwrap();
        (target.check)(&std::fs::read(path).unwrap());
    }
}
