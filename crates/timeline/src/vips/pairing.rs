//! Matches a gate's starts with its stops, which libvips writes as two separate lists.

#[derive(Debug, Default, PartialEq)]
pub struct Leftovers {
    pub starts: usize,
    pub stops: usize,
}

/// Each stop closes the latest open start, as recursion needs. Both lists are oldest first.
pub fn pair(starts: &[i64], stops: &[i64], mut found: impl FnMut(i64, i64)) -> Leftovers {
    let never_stopped = starts.len().saturating_sub(stops.len());
    let (mut open, mut next, mut lone_stops) = (Vec::new(), 0, 0);
    for &stop in stops {
        let earlier = starts[next..].iter().take_while(|&&start| start < stop).count();
        open.extend_from_slice(&starts[next..next + earlier]);
        next += earlier;
        // A start in the same microsecond follows this stop, unless nothing open is sure to be stopped.
        if open.len() <= never_stopped && starts.get(next) == Some(&stop) {
            open.push(stop);
            next += 1;
        }
        match open.pop() {
            Some(start) => found(start, stop),
            None => lone_stops += 1,
        }
    }
    Leftovers { starts: open.len() + starts.len() - next, stops: lone_stops }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(starts: &[i64], stops: &[i64]) -> (Vec<(i64, i64)>, usize, usize) {
        let mut found = Vec::new();
        let left = pair(starts, stops, |start, stop| found.push((start, stop)));
        (found, left.starts, left.stops)
    }

    #[test]
    fn ties_recursion_and_losses() {
        assert_eq!(pairs(&[0, 5, 5], &[5, 5, 9]), (vec![(0, 5), (5, 5), (5, 9)], 0, 0));
        assert_eq!(pairs(&[0, 1], &[2, 10]), (vec![(1, 2), (0, 10)], 0, 0));
        assert_eq!(pairs(&[0, 40, 80], &[40, 90]), (vec![(40, 40), (80, 90)], 1, 0));
        assert_eq!(pairs(&[10], &[3, 12]), (vec![(10, 12)], 0, 1));
    }
}
