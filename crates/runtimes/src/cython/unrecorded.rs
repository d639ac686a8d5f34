//! What `cython -a` shows, from the C that a build left behind, as a profile with source and no samples.

use crate::cython::{self, Generated};
use crate::{CompiledLine, Translations, own};
use scoville_binary::{DebugInfo, DebugSearch, Image, Storage, sniff};
use scoville_profile::text::{file_name, from_path};
use scoville_profile::{Finding, Meta, Profile, SourceFile, SourceLine, Translation};
use scoville_source_text::{SourceText, Sources};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const KEEP_THE_C: &str =
    "keep the build folder, as with `pip install --no-build-isolation -Cbuild-dir=build .`, and name that";

fn is_generated(path: &Path) -> bool {
    sniff::start_of(path).starts_with(cython::FIRST_WORDS.as_bytes())
}

fn is_module(path: &Path) -> bool {
    sniff::is_machine_code(&sniff::start_of(path))
}

/// Whether this is a folder, a built module or its C, rather than a profile.
pub fn is_build(path: &Path) -> bool {
    path.is_dir() || is_module(path) || is_generated(path)
}

fn generated_under(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                // A virtual environment holds other people's modules.
                pending.extend((!path.join("pyvenv.cfg").exists()).then_some(path));
            } else if path
                .extension()
                .is_some_and(|ending| ["c", "cpp", "cc", "cxx"].iter().any(|known| ending == *known))
            {
                found.extend(is_generated(&path).then_some(path));
            }
        }
    }
    found.sort();
    found
}

fn named_by_debug_info(module: &Path, name: &str, debug_dirs: &[PathBuf]) -> Option<PathBuf> {
    let (image, storage) = (Image::open(module).ok()?, Storage::default());
    let search = DebugSearch { debug_dirs: debug_dirs.to_vec(), root: None, use_servers: false };
    let files = search.find(&image);
    let debug = DebugInfo::load(&storage, &image, &files, &search).ok()??;
    let frames = debug.frames(image.exported(&format!("PyInit_{name}"))?).ok()?;
    Some(PathBuf::from(frames.first()?.function.as_ref()?.file.as_ref()?))
}

/// By its debug info, or else where meson or an in-place build leaves it.
fn generated_for(module: &Path, debug_dirs: &[PathBuf]) -> Vec<PathBuf> {
    let path = from_path(module);
    let name = file_name(&path).split('.').next().unwrap_or_default();
    let beside = ["c", "cpp"].map(|ending| module.with_file_name(format!("{name}.{ending}")));
    let in_meson_folder = generated_under(&module.with_added_extension("p"));
    let mut candidates = named_by_debug_info(module, name, debug_dirs).into_iter().chain(in_meson_folder).chain(beside);
    Vec::from_iter(candidates.find(|path| is_generated(path)))
}

fn find_source(c_file: &Path, named: &str) -> Option<PathBuf> {
    let folders = cython::search_folders(None, &c_file.canonicalize().ok()?, None);
    cython::locate(&Sources::default(), &folders, named).readable.as_ref()?.canonicalize().ok()
}

/// The whole file where it still says what was compiled.
fn unchanged_source(path: &Path, compiled: &BTreeMap<u32, CompiledLine>) -> Option<BTreeMap<u32, String>> {
    let source = SourceText::decode(&fs::read(path).ok()?);
    let is_same = |(&number, line): (&u32, &CompiledLine)| cython::is_same_line(source.line(number), &line.text);
    let lines = (1..=source.line_count()).filter_map(|number| Some((number, source.line(number)?.to_owned())));
    compiled.iter().all(is_same).then(|| lines.collect())
}

fn add_sources(c_file: &Path, generated: &Generated, profile: &mut Profile) {
    for named in &generated.files {
        let found = find_source(c_file, named);
        let path = found.as_deref().map_or_else(|| named.clone(), from_path);
        // Declarations that a module only imports, such as NumPy's, are not the user's to tune.
        let is_foreign = named.ends_with(".pxd") && found.as_deref().is_none_or(own::is_installed);
        if is_foreign || profile.names.files.iter().any(|file| file.path == path) {
            continue;
        }
        let mut compiled = generated.lines_of(Path::new(named));
        let texts = found.and_then(|path| unchanged_source(&path, &compiled)).unwrap_or_else(|| {
            let message =
                format!("{path} is gone or has changed since the build, so only its compiled lines are shown.");
            profile.findings.push(Finding::new("stale-source", message).with_fix("Build it again."));
            compiled.iter().map(|(&number, line)| (number, line.text.clone())).collect()
        });
        let line = |(number, text)| {
            let translation = compiled.remove(&number).map(|line| Translation { score: line.score, code: line.code });
            SourceLine { number, text, translation, loop_end: None }
        };
        profile.names.files.push(SourceFile {
            path,
            own: true,
            lines: texts.into_iter().map(line).collect(),
            ..SourceFile::default()
        });
    }
}

/// An error is a message for the user, with its fix.
pub fn profile(builds: &[PathBuf], debug_dirs: &[PathBuf]) -> Result<Profile, String> {
    let mut profile =
        Profile::new(Meta { command: builds.iter().map(|path| from_path(path)).collect(), ..Meta::default() });
    for build in builds {
        let c_files = match build {
            folder if folder.is_dir() => generated_under(folder),
            module if is_module(module) => generated_for(module, debug_dirs),
            other => vec![other.clone()],
        };
        let parsed: Vec<_> =
            c_files.iter().filter_map(|path| Some((path, Generated::parse(&fs::read(path).ok()?)?))).collect();
        if parsed.is_empty() {
            return Err(format!("found no C that Cython generated for {}; {KEEP_THE_C}", from_path(build)));
        }
        if parsed.iter().all(|(_, generated)| generated.files.is_empty()) {
            return Err(format!(
                "the C for {} names no source lines; build it without `emit_code_comments=False`",
                from_path(build)
            ));
        }
        parsed.iter().for_each(|(path, generated)| add_sources(path, generated, &mut profile));
    }
    Ok(profile)
}
