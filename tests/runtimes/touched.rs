//! Page faults in Go.

use crate::suite_native::touched::MIB;
use crate::support::*;

#[test]
fn go_has_them_too() {
    let Some(go) = on_path("go") else { return };
    let scratch = Scratch::new(User::Ordinary);
    let source = "package main\nvar kept [][]byte\nfunc main() {\n for len(kept) < 50 {\n  block := make([]byte, 4<<20)\n  \
        for i := 0; i < len(block); i += 4096 { block[i] = 1 } // FILLS\n  kept = append(kept, block)\n }\n}\n";
    scratch.write("fills.go", source);
    scratch.sh(&format!("GOCACHE=$PWD/cache {} build fills.go && ./scoville --heap ./fills", go.display()));
    scratch.assert_bytes("--measure alloc", "fills.go", &[("FILLS", 200.0 * MIB)]);
}
