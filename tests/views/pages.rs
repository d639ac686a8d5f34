//! A browser under scoville. Its children reset their signals between fork and exec.

use crate::support::*;

#[test]
fn chromium_opens_fifty_pages_and_loses_no_child() {
    let tools = (installed("node/bin/node"), installed("npm/node_modules"), on_path("chromium"));
    let (Some(node), Some(packages), Some(chromium)) = tools else { return };
    let scratch = Scratch::new(users()[0]).fixture("deny", "").copy(&["fixtures/harm/deaths.c", "readers/pages.cjs"]);
    scratch.sh("gcc -shared -fPIC deaths.c -o deaths.so; touch deaths");
    let (node, packages, chromium) = (node.display(), packages.display(), chromium.display());
    for before in ["", "./deny perf"] {
        let printed = scratch.sh(&format!(
            "export NODE_PATH={packages} CHROMIUM={chromium} DEATHS=$PWD/deaths LD_PRELOAD=$PWD/deaths.so
            timeout 600 {before} ./scoville {node} pages.cjs --no-zygote"
        ));
        assert!(printed.starts_with("50 pages\n"), "{printed}");
        // Chromium ends some children itself.
        let deaths = scratch.read("deaths");
        assert!(deaths.lines().all(|signal| ["9", "15"].contains(&signal)), "{deaths}");
    }
}
