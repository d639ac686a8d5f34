//! What the name that Linux gives a mapping says about it.

use scoville_events::{Backing, Content, Mapping};
use scoville_profile::text;
use std::ops::Range;

const NOT_FILES: [&[u8]; 4] = [b"//anon", b"/dev/zero", b"/anon_hugepage", b"/SYSV"];

/// Its file, if it has one, has yet to be opened.
pub fn named(range: Range<u64>, file_offset: u64, inode: u64, name: &[u8]) -> Mapping {
    let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
    let backing = match name {
        // A 32-bit process has a vDSO of another kind, in the low addresses.
        b"[vdso]" if range.start > u64::from(u32::MAX) => Backing::Vdso(None),
        [b'/', ..] if !NOT_FILES.iter().any(|prefix| name.starts_with(prefix)) => {
            Backing::File { path: text::to_path(name), content: Content::Unopened { inode }, root: None }
        }
        _ => Backing::Anonymous,
    };
    Mapping { range, file_offset, backing, is_fallback: false }
}
