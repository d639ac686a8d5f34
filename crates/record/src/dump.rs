//! Takes a dump, and names its frames.

use scoville_events::{Arch, Event, Host};
use scoville_launch::StartError;
use scoville_pipeline::{Output, Pipeline, Setup};
use scoville_profile::{Builder, Detail, Dump, Meta};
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
    let found = scoville_sources::dump(pid, may_pause, &mut consume)?;
    let threads = found.threads.iter().map(|thread| pipeline.dump_thread(thread, &*found.host)).collect();
    let mut tasks: Vec<_> = found.tasks.iter().flat_map(|(pid, tasks)| pipeline.dump_tasks(*pid, tasks)).collect();
    tasks.extend(pipeline.dump_parked_tasks(&*found.host));
    let (builder, inputs) = pipeline.finish();
    let mut profile = builder.finish(Default::default());
    profile.meta.working_dir = found.working_dir.to_string_lossy().into_owned();
    profile.names = symbolize(&profile, &inputs, lookup, &|_, _, _| ());
    Ok(Dump { profile, threads, tasks })
}
