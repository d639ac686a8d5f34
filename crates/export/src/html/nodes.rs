//! Numbers the tree of calls depth first, so that the page adds up a subtree in one pass over a range.

use super::data::Nodes;
use crate::calls::Node;

/// With the new number of each node.
pub fn depth_first(nodes: &[Node]) -> (Nodes, Vec<u32>) {
    let mut sizes = vec![1; nodes.len()];
    for (id, node) in nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            sizes[parent as usize] += sizes[id];
        }
    }
    let mut ordered = Nodes { size: vec![0; nodes.len()], place: vec![0; nodes.len()] };
    // Where the next child of each node goes, and the next root.
    let (mut next_child, mut next_root, mut numbers) = (vec![0; nodes.len()], 0, Vec::new());
    for (id, node) in nodes.iter().enumerate() {
        let next = node.parent.map_or(&mut next_root, |parent| &mut next_child[parent as usize]);
        let number = *next;
        *next += sizes[id];
        (ordered.size[number as usize], ordered.place[number as usize]) = (sizes[id], node.place);
        next_child[id] = number + 1;
        numbers.push(number);
    }
    (ordered, numbers)
}

#[test]
fn a_node_is_followed_by_all_below_it() {
    let parents = [None, None, Some(0), Some(1), Some(2), Some(0)];
    let nodes: Vec<Node> = parents.into_iter().zip(0..).map(|(parent, place)| Node { parent, place }).collect();
    let (ordered, numbers) = depth_first(&nodes);
    assert_eq!(
        (ordered.place, ordered.size, numbers),
        (vec![0, 2, 4, 5, 1, 3], vec![4, 2, 1, 1, 2, 1], vec![0, 4, 1, 5, 2, 3])
    );
}
