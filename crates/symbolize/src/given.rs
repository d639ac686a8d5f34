//! Names for a profile whose frames another profiler has symbolized.

use crate::named::{Named, NamedModule};
use crate::{Options, Shares, assemble, classify};
use scoville_binary::FileStamp;
use scoville_profile::{Finding, Frame, GivenPlace, Names, Profile, UNKNOWN_ADDRESS, text};
use scoville_runtimes::{Line, Resolved, language_of_file, own};
use scoville_source_text::Sources;
use std::path::Path;

/// `places` has the places of each frame, outermost first. Their source text comes from this machine.
pub fn adopt(profile: &Profile, places: &[Vec<GivenPlace>], options: &Options) -> Names {
    let sources = scoville_runtimes::sources(options.source_map.clone(), Vec::new());
    let mut modules = Vec::new();
    for (module, id) in profile.modules.iter().zip(0..) {
        // Only a path tells whose binary it is.
        let path = text::to_path(&module.path);
        modules.push(NamedModule {
            id,
            is_own: path.has_root() && !own::is_installed(&path),
            ..NamedModule::default()
        });
    }
    let mut unnamed = 0;
    for ((&frame, given), id) in profile.frames.iter().zip(places).zip(0..) {
        let Frame::Native { module, address } = frame else { continue };
        let named = if given.is_empty() {
            unnamed += 1;
            let name = profile.modules[module as usize].name();
            Named::plain(if address == UNKNOWN_ADDRESS { name } else { format!("{name} at {address:#x}") }, "native")
        } else {
            Named { places: given.iter().map(|place| resolve(place, &sources)).collect(), ..Named::default() }
        };
        modules[module as usize].frames.push((id, named));
    }
    let context = scoville_runtimes::Context { sources, ..Default::default() };
    let scripts = crate::scripts::locate(profile, &Default::default(), &context);
    let mut names = assemble::names(profile, modules, &scripts, &Shares::of(profile));
    classify(&mut names, &profile.modules);
    if unnamed > 0 {
        let message =
            format!("The file names no function for {unnamed} of its locations, so they are shown by address.");
        names
            .findings
            .push(Finding::new("no-symbols", message).with_fix("Name them with `pprof -proto PROGRAM FILE`."));
    }
    if let Some(finding) = stale_source(profile, &names) {
        names.findings.push(finding);
    }
    names
}

fn resolve(place: &GivenPlace, sources: &Sources) -> Resolved {
    let line = |number| {
        (number > 0 && !place.file.is_empty()).then(|| Line::new(sources.locate(Path::new(&*place.file)), number))
    };
    let language = language_of_file(&place.file).map_or("native", |language| language.name);
    Resolved {
        defined: line(place.first_line),
        line: line(place.line),
        ..Resolved::plain(place.name.clone(), language)
    }
}

fn stale_source(profile: &Profile, names: &Names) -> Option<Finding> {
    let recorded_ns = Some(profile.meta.started_unix_ns).filter(|&time_ns| time_ns > 0)?;
    let is_newer =
        |path: &str| Path::new(path).metadata().is_ok_and(|file| FileStamp::of(&file).modified_ns > recorded_ns);
    let newer = names.files.iter().find(|file| file.own && !file.lines.is_empty() && is_newer(&file.path))?;
    let message =
        format!("{} is newer than the profile, so the text beside its line numbers may be wrong.", newer.path);
    Some(Finding::new("stale-source", message).with_fix("Give the sources of that build with `--source-map OLD=NEW`."))
}
