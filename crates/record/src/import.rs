//! Makes profiles of other profilers' files.

use crate::journal::{self, Journal};
use scoville_capture::perf_data::{self, PerfData};
use scoville_events::{Progress as SourceProgress, Sorter};
use scoville_pipeline::{Pipeline, Setup};
use scoville_profile::{Builder, Detail, Profile, Writer};
use scoville_symbolize::{Options, Progress, symbolize};
use std::fs::File;

pub fn read_perf_data(
    file: &File,
    detail: Detail,
    options: &Options,
    progress: Progress,
) -> Result<Profile, perf_data::Error> {
    let source = PerfData::open(file)?;
    let (mut builder, mut writer) = (Builder::new(source.meta(), detail), Writer::new(Journal::default()));
    writer.begin(&builder.profile().meta);
    for event in &source.events {
        builder.add_event(event.clone());
    }
    let PerfData { arch, start_ns, end_ns, is_same_boot, kernel_text, .. } = source;
    let setup =
        Setup { arch, start_ns, debug_dirs: options.debug_dirs.clone(), counts_heap: false, is_same_boot, kernel_text };
    let (mut pipeline, mut sorter) = (Pipeline::new(builder, setup), Sorter::new(vec![Box::new(source)]));
    loop {
        let (events, reached) = sorter.drain();
        // The processes are gone, so there is nobody to steer.
        pipeline.consume(events, end_ns, &*sorter.sources[0], &mut drop);
        pipeline.builder().flush(&mut writer);
        pipeline.builder().profile().check_sizes()?;
        if reached == SourceProgress::Ended {
            break;
        }
    }
    let (source, (mut builder, inputs)) = (&sorter.sources[0], pipeline.finish());
    builder.profile().check_depths()?;
    for finding in source.findings(builder.profile()) {
        builder.add_finding(finding);
    }
    let (profile, kept) =
        journal::close(writer, builder, source.is_whole(), |profile| symbolize(profile, &inputs, options, progress));
    Ok(kept.map(|()| profile)?)
}
