//! What the fixtures in `fixtures/inside` record, in any language.

use super::Scratch;

/// In `threads.scov`, one thread has three quarters of the time, and another the rest, in the span `later`.
#[track_caller]
pub fn assert_threads_of_a_block(scratch: &Scratch, names @ [heavy_name, light_name]: [&str; 2]) {
    let functions = scratch.report(&["threads.scov", "--procedures"]);
    let [heavy, light] = names.map(|name| functions.total_in(name));
    assert!(heavy + light > 85.0, "{functions}");
    assert!((100.0 * heavy / (heavy + light) - 75.0).abs() < 5.0, "{functions}");
    let later = scratch.report(&["threads.scov", "--procedures", "--span", "later"]);
    assert!(later.total_in(light_name) > 85.0 && later.total_in(heavy_name) == 0.0, "{later}");
}
