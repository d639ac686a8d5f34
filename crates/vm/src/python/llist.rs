//! Goes round a circular list of `llist_node`s, while the process adds nodes at its end and removes them anywhere.

use crate::error::if_valid;
use crate::memory::Head;
use crate::{Memory, WalkError};

/// So many nodes are found before any is visited, since visits are slow and the links would go stale.
const BATCH: usize = 4096;
/// So many of a full batch wait for the next, to be stepped back over.
const KEPT: usize = 256;

pub fn for_each(
    memory: &dyn Memory,
    head: u64,
    links_left: &mut usize,
    mut visit: impl FnMut(u64) -> Result<(), WalkError>,
) -> Result<(), WalkError> {
    const MOST_RESTARTS: usize = 3;
    let mut node = memory.u64_at(head)?;
    // A new thread state's list is null.
    if node == head || node == 0 {
        return Ok(());
    }
    let (mut found, mut count, mut restarts) = ([0; BATCH], 0, 0);
    let mut last_visited = head;
    while node != head {
        *links_left = links_left.checked_sub(1).ok_or(WalkError::TooDeep)?;
        let previous = if count == 0 { last_visited } else { found[count - 1] };
        match if_valid(Head::<16>::read(memory, node, 16))? {
            Some(links) if links.field(8) == previous => {
                found[count] = node;
                (node, count) = (links.field(0), count + 1);
            }
            // One of the two has left the list. Step back to a node that is still in its place.
            _ if count > 0 => (node, count) = (previous, count - 1),
            _ if last_visited == head && restarts < MOST_RESTARTS => {
                (node, restarts) = (memory.u64_at(head)?, restarts + 1);
            }
            _ => return Err(WalkError::Mismatch("next node of the list")),
        }
        if count == BATCH {
            last_visited = found[BATCH - KEPT - 1];
            visit_once(&mut found[..BATCH - KEPT], &mut visit)?;
            found.copy_within(BATCH - KEPT.., 0);
            count = KEPT;
        }
    }
    visit_once(&mut found[..count], &mut visit)
}

/// A node that was freed and used again while the list was read has been found twice.
fn visit_once(nodes: &mut [u64], visit: &mut impl FnMut(u64) -> Result<(), WalkError>) -> Result<(), WalkError> {
    nodes.sort_unstable();
    nodes.chunk_by(|left, right| left == right).try_for_each(|same| visit(same[0]))
}
