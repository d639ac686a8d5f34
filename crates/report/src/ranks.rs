//! How evenly the ranks of a parallel job shared its work.

use crate::json::rounded;
use crate::text::{FAINT, HEADING, paint};
use crate::{Combined, Measure, Query, QueryError, Selection};
use scoville_profile::text::printable;
use scoville_profile::{Profile, Unit};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fmt::Write;

pub struct Rank {
    pub number: u32,
    pub host: String,
    pub weight: u64,
    pub in_mpi: u64,
}

impl Rank {
    /// A rank that is done spins inside MPI until the others are, so only the rest shows imbalance.
    pub fn outside_mpi(&self) -> u64 {
        self.weight - self.in_mpi
    }
}

pub struct Ranks {
    pub measure: Measure,
    /// Two or more, by number.
    pub ranks: Vec<Rank>,
}

/// By stack: whether it passes through an MPI call, in C's spelling or Fortran's.
fn inside_mpi(profile: &Profile) -> Vec<bool> {
    let is_mpi = |name: &str| ["MPI_", "PMPI_", "pmpi_", "ompi_"].iter().any(|prefix| name.starts_with(prefix));
    let functions: Vec<bool> = profile.names.functions.iter().map(|function| is_mpi(&function.name)).collect();
    crate::select::passing_through(profile, &functions, false)
}

impl Ranks {
    /// `None` unless the profiles come from two ranks or more.
    pub fn of(combined: &Combined, query: &Query) -> Result<Option<Self>, QueryError> {
        let mut ranks = BTreeMap::new();
        for (number, part) in combined.parts.iter().filter_map(|part| Some((part.rank?, part))) {
            ranks.entry(number).or_insert(Rank { number, host: part.host.clone(), weight: 0, in_mpi: 0 });
        }
        if ranks.len() < 2 {
            return Ok(None);
        }
        let inside = inside_mpi(&combined.profile);
        let selection = Selection::new(&combined.profile, query)?;
        for sample in selection.samples() {
            if let Some(rank) = combined.part_of(sample.thread).rank.and_then(|number| ranks.get_mut(&number)) {
                rank.weight = rank.weight.saturating_add(sample.weight);
                rank.in_mpi = rank.in_mpi.saturating_add(if inside[sample.stack as usize] { sample.weight } else { 0 });
            }
        }
        Ok(Some(Self { measure: selection.measure, ranks: ranks.into_values().collect() }))
    }

    pub fn over_mean(&self) -> impl Fn(&Rank) -> f64 {
        let mean = self.ranks.iter().map(|rank| rank.outside_mpi() as f64).sum::<f64>() / self.ranks.len() as f64;
        move |rank| if mean > 0.0 { (rank.outside_mpi() as f64 / mean - 1.0) * 100.0 } else { 0.0 }
    }

    fn busiest(&self) -> &Rank {
        self.ranks.iter().rev().max_by_key(|rank| rank.outside_mpi()).unwrap_or(&self.ranks[0])
    }

    pub fn verdict(&self) -> String {
        let (busiest, count) = (self.busiest(), self.ranks.len());
        let excess = self.over_mean()(busiest);
        format!("Imbalance: outside MPI, rank {} is {excess:.0}% above the mean of {count} ranks.", busiest.number)
    }

    /// Of a large job, only the ranks at both extremes are listed.
    pub fn text(&self) -> String {
        const AT_EACH_END: usize = 8;
        let mut ranks: Vec<&Rank> = self.ranks.iter().collect();
        ranks.sort_by_key(|rank| std::cmp::Reverse(rank.outside_mpi()));
        let (over_mean, between) = (self.over_mean(), AT_EACH_END..ranks.len().saturating_sub(AT_EACH_END));
        let mut out =
            format!("\n{}\n", paint(HEADING, "    rank       total      in MPI     outside   vs mean   host"));
        for (index, rank) in ranks.into_iter().enumerate() {
            if !between.contains(&index) {
                let [total, inside, outside] =
                    [rank.weight, rank.in_mpi, rank.outside_mpi()].map(|weight| self.measure.amount(weight));
                let (number, excess, host) = (rank.number, over_mean(rank), printable(&rank.host));
                let _ = writeln!(out, "{number:>8} {total:>11} {inside:>11} {outside:>11} {excess:>+8.1}%   {host}");
            } else if index == between.start {
                let _ = writeln!(out, "{}", paint(FAINT, &format!("{:>8} more; --json has all", between.len())));
            }
        }
        out + &self.verdict() + "\n"
    }

    /// Adds `ranks` and `imbalance_percent` to an object.
    pub fn add_to(&self, object: &mut Value) {
        let over_mean = self.over_mean();
        let row = |rank: &Rank| {
            let [all, in_mpi] = [rank.weight, rank.in_mpi];
            let time = |weight: u64| (self.measure.unit == Unit::Nanoseconds).then(|| rounded(weight as f64 / 1e6));
            json!({"rank": rank.number, "host": rank.host, "time_ms": time(all), "mpi_time_ms": time(in_mpi),
                   "bytes": (self.measure.unit == Unit::Bytes).then_some(all), "over_mean_percent": rounded(over_mean(rank))})
        };
        object["ranks"] = self.ranks.iter().map(row).collect();
        object["imbalance_percent"] = rounded(over_mean(self.busiest())).into();
    }
}
