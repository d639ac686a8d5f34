//! Scales sampled amounts to an exact total.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub bytes: u64,
    pub blocks: u32,
}

/// Scales estimates so that all amounts add up to `total`. Returns the bytes that none can stand for.
///
/// Estimates grow only if `may_grow`: the bytes of a lost record are no evidence about other sites.
pub fn fit<K>(amounts: &mut [(K, Amount)], is_estimate: fn(&K) -> bool, total: u64, may_grow: bool) -> u64 {
    let mut rest = total;
    for are_estimates in [false, true] {
        let is_in_turn = |(key, _): &&mut (K, Amount)| is_estimate(key) == are_estimates;
        let mut sum: u128 = amounts.iter_mut().filter(is_in_turn).map(|(_, amount)| u128::from(amount.bytes)).sum();
        let mut share = if are_estimates && may_grow && sum > 0 { rest } else { sum.min(rest.into()) as u64 };
        rest -= share;
        for (_, amount) in amounts.iter_mut().filter(is_in_turn) {
            let part = (u128::from(share) * u128::from(amount.bytes)).checked_div(sum).unwrap_or(0) as u64;
            sum -= u128::from(std::mem::replace(&mut amount.bytes, part));
            share -= part;
        }
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_share_what_exact_blocks_leave() {
        let fitted = |total, may_grow| {
            let mut amounts =
                [(100, false), (10, true), (20, true)].map(|(bytes, key)| (key, Amount { bytes, blocks: 1 }));
            let rest = fit(&mut amounts, |&is_estimate| is_estimate, total, may_grow);
            (amounts.map(|(_, amount)| amount.bytes), rest)
        };
        assert_eq!(fitted(161, true), ([100, 20, 41], 0));
        assert_eq!(fitted(161, false), ([100, 10, 20], 31));
        assert_eq!(fitted(90, true), ([90, 0, 0], 0));
    }
}
