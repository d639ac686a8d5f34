//! Reasons that lie in how processes shared the work.

use super::{Reason, percent};
use crate::{Selection, processes};
use scoville_profile::{Profile, ThreadId, held};
use std::collections::BTreeMap;

/// A process with less of the work only helps.
const PART: f64 = 0.02;
/// Below this many cores, little can have run side by side.
const ONE_CORE: f64 = 1.2;

/// By process, its work as a share of the selection's total. With it comes that total.
fn shares(profile: &Profile, selection: &Selection) -> (BTreeMap<ThreadId, f64>, f64) {
    let (main_threads, mut is_spinning) = (held::processes(profile), vec![None; profile.stacks.len()]);
    let (mut shares, mut total): (BTreeMap<_, _>, _) =
        (main_threads.iter().map(|&process| (process, 0.0)).collect(), 0.0);
    for sample in selection.samples() {
        total += sample.weight as f64;
        let is_spinning = *is_spinning[sample.stack as usize].get_or_insert_with(|| profile.is_spinning(sample.stack));
        if !is_spinning && !sample.sample_type.is_blocked() {
            *shares.entry(main_threads[sample.thread as usize]).or_default() += sample.weight as f64;
        }
    }
    shares.values_mut().for_each(|share| *share /= f64::max(total, 1.0));
    (shares, total)
}

pub fn of(profile: &Profile, leading: &Selection, cpu: &Selection) -> Option<Reason> {
    let ((by_process, _), (work, cpu_ns)) = (shares(profile, leading), shares(profile, cpu));
    let (&busiest, &share) = by_process.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let (wall_ns, count) = (profile.summary.duration_ns as f64, by_process.len());
    let working = work.values().filter(|&&share| share >= PART).count();
    let has_own_code = profile.names.files.iter().any(|file| file.own);
    if count >= 3 && share >= 0.5 && cpu_ns > 0.2 * wall_ns && !has_own_code {
        let thread = &profile.threads[busiest as usize];
        let (command, pid, of_time) =
            (processes::gist(thread, 40), thread.pid, leading.measure.describe().replacen("of", "of the", 1));
        let text = format!(
            "One of {count} processes, `{command}`, takes {} {of_time}: look into it with `--process {pid}`.",
            percent(share)
        );
        return Some(Reason::new(share, text));
    }
    // A program that lacked CPUs, or that mostly slept, has a finding of its own.
    let is_serial = profile.summary.ready_ns.is_some_and(|ready_ns| (ready_ns as f64) < 0.25 * wall_ns)
        && (0.7..ONE_CORE).contains(&(cpu_ns / wall_ns));
    let text = format!(
        "serial: The {count} processes keep one core {} busy between them: if they are independent, run several at once.",
        percent(cpu_ns / wall_ns)
    );
    (working >= 4 && is_serial && share < 0.5).then(|| Reason::new(1.0 - share, text))
}
