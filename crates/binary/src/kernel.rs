//! The running Linux kernel.

use std::fs::File;
use std::io::{BufRead, BufReader};

/// Where its code begins. `None` for a user who may not see its addresses.
pub fn text_address() -> Option<u64> {
    let mut lines = BufReader::new(File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok);
    let address = lines.find_map(|line| u64::from_str_radix(line.strip_suffix(" _text")?.split(' ').next()?, 16).ok());
    address.filter(|&address| address != 0)
}
