//! Takes a dump, and names its frames.

use scoville_events::{Arch, Event, Host};
use scoville_launch::StartError;
use scoville_pipeline::{Dumper, Output, Pipeline, Setup};
use scoville_profile::{Builder, Detail, Dump, DumpedTask, Meta};
use scoville_symbolize::symbolize;

pub fn dump(pid: u32, lookup: &scoville_symbolize::Options, may_pause: bool) -> Result<Dump, StartError> {
    let setup = Setup {
        arch: Arch::HOST,
        start_ns: 0,
        debug_dirs: lookup.debug_dirs.clone(),
        counts_heap: false,
        is_same_boot: true,
        kernel_text: None,
    };
    let mut pipeline = Pipeline::new(Builder::new(Meta::default(), Detail::Totals), setup);
    let mut consume = |events: Vec<Event>, host: &dyn Host| {
        let mut commands = Vec::new();
        pipeline.consume(events, 0, host, &mut |output| {
            if let Output::Command(command) = output {
                commands.push(command);
            }
        });
        commands
    };
    let found = scoville_capture::dump(pid, may_pause, &mut consume)?;
    let mut dumper = Dumper { pipeline: &mut pipeline, host: &*found.host };
    let threads = found.threads.iter().map(|thread| dumper.thread(thread)).collect();
    let readings: Vec<_> = found.tasks.iter().map(|(pid, tasks)| dumper.coroutines(*pid, tasks)).collect();
    let parked = dumper.parked_tasks().into_iter().map(|stack| DumpedTask { stack, running_on: None });
    let (builder, inputs) = pipeline.finish();
    let mut profile = builder.finish(Default::default());
    profile.meta.working_dir = found.working_dir.to_string_lossy().into_owned();
    profile.names = symbolize(&profile, &inputs, lookup, &|_, _, _| ());
    let (profile, stacks) = scoville_join::under_parents(profile, &readings);
    let running_on =
        found.tasks.iter().flat_map(|(_, read)| &read.tasks).map(|task| task.tid.filter(|_| task.is_running));
    let tasks = stacks.into_iter().zip(running_on).map(|(stack, running_on)| DumpedTask { stack, running_on });
    Ok(Dump { profile, threads, tasks: tasks.chain(parked).collect() })
}
