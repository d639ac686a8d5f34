//! Points to the one process that has most of the time, in a run without the user's lines.

use crate::{Extra, Table, processes};

pub fn sentence(by_process: &Table) -> Option<String> {
    let main_threads = scoville_profile::held::processes(by_process.profile).into_iter().zip(0..);
    let (count, first) = (main_threads.filter(|(main, id)| main == id).count(), by_process.rows.first()?);
    let Extra::Process { main, .. } = first.extra else { return None };
    let (percent, of_time) = (by_process.total.percent(first.amount.weight), by_process.measure.describe());
    let (command, pid, of_time) = (processes::gist(main, 40), main.pid, of_time.replacen("of", "of the", 1));
    (count >= 3 && percent >= 50.0 && first.waited_for.is_none()).then(|| {
        format!(
            "One of {count} processes, `{command}`, takes {percent:.0}% {of_time}: look into it with `--process {pid}`."
        )
    })
}
