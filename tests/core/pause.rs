//! Pausing with ptrace: it happens only on request, and it mends what it cuts.

use crate::support::each_way;

#[test]
#[cfg(target_arch = "x86_64")]
fn a_cut_transfer_is_finished() {
    each_way(
        |scratch| scratch.fixture("transfers", ""),
        |way| {
            way.assert_same_with("--sampler pause", "$RUN ./transfers");
            let stacks = way.stacks();
            assert!(stacks.codes().contains(&"traced") && !stacks.codes().contains(&"cut-transfer"), "{stacks}");
        },
    );
}

#[test]
fn the_programs_own_signals_all_arrive() {
    each_way(
        |scratch| scratch.fixture("own_signals", ""),
        |way| assert_eq!(way.assert_same_with("--sampler pause --rate 5000", "$RUN ./own_signals"), "3000 3000 3000\n"),
    );
}
