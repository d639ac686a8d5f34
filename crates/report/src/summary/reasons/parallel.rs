//! Reasons that lie in how threads and processes shared the work.

use super::{Reason, percent};
use crate::{Selection, processes};
use scoville_profile::{Profile, ThreadId, held};
use std::collections::BTreeMap;

/// A thread or a process with less of the work only helps.
const PART: f64 = 0.02;
/// Below this many cores, little can have run side by side.
const ONE_CORE: f64 = 1.2;

pub fn of(profile: &Profile, selection: &Selection) -> Option<Reason> {
    let (mut work, mut cpu_ns) = (vec![0.0; profile.threads.len()], 0.0);
    let mut is_spinning = vec![None; profile.stacks.len()];
    for sample in selection.samples() {
        cpu_ns += sample.weight as f64;
        if !*is_spinning[sample.stack as usize].get_or_insert_with(|| profile.is_spinning(sample.stack)) {
            work[sample.thread as usize] += sample.weight as f64;
        }
    }
    let (main_threads, mut by_process) = (held::processes(profile), BTreeMap::<ThreadId, f64>::new());
    for (&process, weight) in main_threads.iter().zip(&work) {
        *by_process.entry(process).or_default() += weight / cpu_ns;
    }
    let (&busiest, &share) = by_process.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let wall_ns = profile.summary.duration_ns as f64;
    // A program that lacked CPUs, or that mostly slept, has a finding of its own.
    let is_serial = profile.summary.ready_ns.is_some_and(|ready_ns| (ready_ns as f64) < 0.25 * wall_ns)
        && (0.7..ONE_CORE).contains(&(cpu_ns / wall_ns));

    let count = by_process.len();
    let working = by_process.values().filter(|&&share| share >= PART).count();
    let has_own_code = profile.names.files.iter().any(|file| file.own);
    if count >= 3 && share >= 0.5 && cpu_ns > 0.2 * wall_ns && (working > 1 || !has_own_code) {
        let thread = &profile.threads[busiest as usize];
        let (command, pid) = (processes::gist(thread, 40), thread.pid);
        let text = format!(
            "One of {count} processes, `{command}`, takes {} of the CPU time: look into it with `--process {pid}`.",
            percent(share)
        );
        return Some(Reason::new(share, text));
    }
    if working >= 4 && is_serial {
        let text = format!(
            "The {count} processes keep one core {} busy between them: if they are independent, run several at once.",
            percent(cpu_ns / wall_ns)
        );
        return Some(Reason::new(1.0 - share, text));
    }

    let lasts = |id: usize| {
        let thread = &profile.threads[id];
        thread.end_ns.unwrap_or(profile.summary.duration_ns).saturating_sub(thread.start_ns) as f64 > 0.6 * wall_ns
    };
    let threads = (0..work.len()).filter(|&id| main_threads[id] == busiest && lasts(id));
    let mut shares: Vec<f64> = threads.map(|id| work[id] / work.iter().sum::<f64>()).collect();
    // An interpreter and its libraries keep idle threads that the program never asked for.
    if profile.names.functions.iter().any(|function| function.is_script) {
        shares.retain(|&share| share >= PART);
    }
    among_threads(&shares, is_serial).filter(|_| cpu_ns > 0.2 * wall_ns)
}

/// `shares` are of the work, for each thread that lived through most of the run.
fn among_threads(shares: &[f64], is_serial: bool) -> Option<Reason> {
    let (count, most) = (shares.len(), shares.iter().copied().fold(0.0, f64::max));
    if count >= 3 && most >= 0.75 {
        let text = format!(
            "One of {count} threads does {} of the work while the rest wait: share it out, or record with \
             `--measure wait` to see what they wait for.",
            percent(most)
        );
        return Some(Reason::new(most, text));
    }
    let takers = shares.iter().filter(|&&share| share >= 0.1);
    let (count, together) = (takers.clone().count(), takers.sum::<f64>());
    let text = format!(
        "{count} threads take turns on one core for {} of the work: record with `--measure blocking` to see which \
         line holds the others up.",
        percent(together)
    );
    (count >= 2 && together >= 0.75 && most < 0.75 && is_serial).then(|| Reason::new(together - most, text))
}

#[cfg(test)]
mod tests {
    use super::among_threads;

    #[test]
    fn threads_that_share_the_work_take_turns_only_on_one_core() {
        let reason = among_threads(&[0.3, 0.3, 0.35], true).unwrap();
        assert!(reason.text.starts_with("3 threads take turns on one core for 95%"), "{}", reason.text);
        assert!(among_threads(&[0.3, 0.3, 0.35], false).is_none() && among_threads(&[0.98], true).is_none());
    }
}
