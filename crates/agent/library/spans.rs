//! The function behind `scoville.h` and the `scoville-span` crate.

use crate::channel;
use crate::shared::layout::kind;
use crate::thread::with_thread;
use core::sync::atomic::Ordering::Relaxed;

const LONGEST_NAME: usize = 255;

/// Released programs look this name up, so its meaning never changes. Unknown operations are ignored.
///
/// # Safety
/// `name` must be readable for `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn scoville_span_v1(operation: u32, name: *const u8, length: usize, bytes: i64) {
    let is_known = operation <= kind::END || operation == kind::CALL;
    let Some(channel) = channel::get().filter(|_| is_known) else { return };
    let length = if name.is_null() { 0 } else { length.min(LONGEST_NAME) };
    let copy_name = |room: &mut [u8]| {
        if length > 0 {
            // SAFETY: The caller vouches for the name, and the room is as long as was asked for.
            unsafe { room.as_mut_ptr().copy_from_nonoverlapping(name, length) };
        }
        length
    };
    let is_written = with_thread(|thread| {
        let is_in_step = !thread.has_lost_marks || thread.write(channel, kind::MARKS_LOST, &[], 0, |_| 0);
        let is_written = is_in_step
            && match operation {
                kind::COUNT | kind::CALL => thread.write(channel, operation, &[bytes as u64], length, copy_name),
                _ => thread.write(channel, operation, &[], length, copy_name),
            };
        thread.has_lost_marks = !is_written;
        is_written
    });
    if is_written != Some(true) {
        channel.lost_marks.fetch_add(1, Relaxed);
    }
}
