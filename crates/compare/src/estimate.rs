//! A change with its confidence interval, from pairs of figures.
//!
//! The estimate is a trimmed mean, so that a few disturbed runs do not move it. Its interval is Tukey and McLaughlin's.

use crate::{NEW, OLD};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The layout of code and of the environment shifts times by about this share, however often a run is repeated.
const LEAST_CHANGE: f64 = 0.01;
const SAME_WITHIN: f64 = 0.02;
/// A fifth of the values is left out at each end.
const TRIMMED_ONE_IN: usize = 5;
/// A few equal figures do not show that there is no noise.
const LEAST_RATIO_DEVIATION: f64 = 0.001;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    More,
    Less,
    Undecided,
    Same,
}

impl Verdict {
    pub fn is_change(self) -> bool {
        matches!(self, Self::More | Self::Less)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    /// Of `new - old`. One pair gives none.
    pub bounds: Option<[f64; 2]>,
}

pub fn trimmed_mean(values: impl Iterator<Item = f64>) -> f64 {
    interval(values, 0.0, 0.5).0
}

/// The true mean lies outside the bounds with the chance `risk`.
fn interval(values: impl Iterator<Item = f64>, least_deviation: f64, risk: f64) -> (f64, Option<[f64; 2]>) {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let (count, cut) = (values.len() as f64, values.len() / TRIMMED_ONE_IN);
    let kept = &values[cut..values.len() - cut];
    let kept_count = kept.len() as f64;
    let mean = kept.iter().sum::<f64>() / kept_count.max(1.0);
    let ([lowest, .., highest], Ok(student)) = (kept, StudentsT::new(0.0, 1.0, kept_count - 1.0)) else {
        return (mean, None);
    };
    let winsorized = || values.iter().map(|value| value.clamp(*lowest, *highest));
    let centre = winsorized().sum::<f64>() / count;
    let squares: f64 = winsorized().map(|value| (value - centre).powi(2)).sum();
    let error = (squares / (kept_count * (kept_count - 1.0))).sqrt().max(least_deviation / count.sqrt());
    let reach = error * student.inverse_cdf(1.0 - risk / 2.0);
    (mean, Some([mean - reach, mean + reach]))
}

impl Change {
    /// For totals, which noise multiplies. A figure below 1 counts as 1.
    pub fn of_ratios(pairs: &[[f64; 2]], risk: f64) -> Self {
        let logarithms = pairs.iter().map(|pair| (pair[NEW].max(1.0) / pair[OLD].max(1.0)).ln());
        let (mean, bounds) = interval(logarithms, LEAST_RATIO_DEVIATION, risk);
        let old = trimmed_mean(pairs.iter().map(|pair| pair[OLD].max(1.0)));
        Self { old, new: old * mean.exp(), bounds: bounds.map(|bounds| bounds.map(|bound| old * bound.exp_m1())) }
    }

    /// For rows, which one side may lack. `step` is the weight of one sample.
    pub fn of_differences(pairs: &[[f64; 2]], step: f64, risk: f64) -> Self {
        let (mean, bounds) = interval(pairs.iter().map(|pair| pair[NEW] - pair[OLD]), step, risk);
        let old = trimmed_mean(pairs.iter().map(|pair| pair[OLD]));
        Self { old, new: (old + mean).max(0.0), bounds }
    }

    pub fn difference(&self) -> f64 {
        self.new - self.old
    }

    /// `None` for what the old side lacks.
    pub fn percent_of(&self, difference: f64) -> Option<f64> {
        (self.old > 0.0).then(|| 100.0 * difference / self.old)
    }

    pub fn verdict(&self) -> Verdict {
        let (same, least) = (SAME_WITHIN * self.old, LEAST_CHANGE * self.old);
        match self.bounds {
            Some([low, high]) if low >= -same && high <= same => Verdict::Same,
            Some([low, _]) if low > least => Verdict::More,
            Some([_, high]) if high < -least => Verdict::Less,
            _ => Verdict::Undecided,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_values_have_students_interval() {
        let (mean, bounds) = interval([1.0, 2.0, 3.0, 6.0].into_iter(), 0.0, 0.05);
        // The standard error is 1.0801, and the quantile for three degrees of freedom is 3.1824.
        assert!(mean == 3.0 && (bounds.unwrap()[1] - 6.4374).abs() < 1e-3, "{bounds:?}");
    }

    #[test]
    fn one_disturbed_run_moves_nothing_and_one_pair_decides_nothing() {
        let mut pairs = vec![[1000.0, 1100.0]; 9];
        pairs.push([5000.0, 1100.0]);
        let change = Change::of_ratios(&pairs, 0.05);
        assert!((change.new - 1100.0).abs() < 1e-6 && change.verdict() == Verdict::More, "{change:?}");
        assert_eq!(Change::of_ratios(&[[1.0, 100.0]], 0.05).verdict(), Verdict::Undecided);
    }
}
