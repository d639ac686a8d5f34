//! Interns what was found into the profile's tables, and copies in the source of sampled functions.

use crate::Shares;
use crate::named::{Named, NamedModule};
use crate::scripts::Scripts;
use rustc_hash::FxHashMap;
use scoville_profile::*;
use scoville_runtimes::{Line, RUNTIMES, Resolved, Translations, UNKNOWN_RUNTIME, language, languages, own};
use scoville_source_text::Located;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

/// Lines kept on each side of a sampled one whose function's extent is unknown or vast.
const CONTEXT: u32 = 3;
const LONGEST_FUNCTION: u32 = 2000;
const LONGEST_LINE: usize = 400;
const LONGEST_TRANSLATION: usize = 3000;

#[derive(Default)]
struct Tables {
    names: Names,
    functions: Numbered<Function>,
    files: FxHashMap<PathBuf, FileId>,
    located: Vec<Arc<Located>>,
    generated: FxHashMap<FileId, Arc<dyn Translations>>,
}

#[derive(Clone, Copy)]
struct Origin {
    module: Option<ModuleId>,
    is_own: bool,
    has_lines: bool,
}

pub fn names(profile: &Profile, mut modules: Vec<NamedModule>, scripts: &Scripts, shares: &Shares) -> Names {
    let mut tables = Tables::default();
    tables.names.frames = profile.frames.iter().map(|&frame| tables.without_module(profile, frame, scripts)).collect();
    tables.names.findings.extend(scripts.finding.clone());
    tables.disown_made_up_code();
    modules.sort_by_key(|module| module.id);
    // All of a JIT's code counts as one module, so that a function compiled twice has one row.
    let is_jit = |module: &Module| [ModuleKind::Jit, ModuleKind::Anonymous].contains(&module.kind());
    let first_of = |kind| profile.modules.iter().position(|module| module.kind() == kind).map(|id| id as ModuleId);
    let first_jit = first_of(ModuleKind::Jit).or(first_of(ModuleKind::Anonymous));
    for module in modules {
        let has_lines = module.frames.iter().any(|(_, named)| named.places.iter().any(|place| place.line.is_some()));
        // Where some of the user's sources are at hand, one that is not is a library's.
        let lines =
            || module.frames.iter().flat_map(|(_, named)| &named.places).filter_map(|place| place.line.as_ref());
        let has_sources = || lines().any(|line| line.file.readable.is_some() && !own::is_installed(&line.file.path));
        let id = if is_jit(&profile.modules[module.id as usize]) { first_jit } else { Some(module.id) };
        let origin = Origin { module: id, is_own: module.is_own && !has_sources(), has_lines };
        for (id, named) in module.frames {
            let places = tables.places(&named.places, origin);
            let variant =
                |(call, places): &(u64, Vec<_>)| CalledAs { call: *call, places: tables.places(places, origin) };
            let by_caller = named.by_caller.iter().map(variant).collect();
            let Named { instruction, makes_no_system_call, hot, .. } = named;
            let nested = named.places.iter().zip(0..).filter(|(place, _)| place.is_nested);
            let nested = nested.map(|(place, depth)| Nested { depth, launch: place.launch }).collect();
            tables.names.frames[id as usize] = NamedFrame {
                places,
                instruction,
                by_caller,
                makes_no_system_call,
                nested,
                hot,
                ..NamedFrame::default()
            };
        }
        for listing in module.listings {
            let function = tables.place(&listing.function, origin).function;
            let instruction = |(address, text, line): (u64, String, Option<Line>)| Instruction {
                address,
                text,
                file: line.as_ref().map(|line| tables.file(&line.file, origin)),
                line: line.map(|line| line.number),
            };
            let instructions = listing.instructions.into_iter().map(instruction).collect();
            tables.names.listings.push(Listing { function, instructions, module: Some(module.id) });
        }
        let is_due = |finding: &Finding| finding.code == UNKNOWN_RUNTIME || shares.matters(module.id, true);
        tables.names.findings.extend(module.findings.into_iter().filter(is_due));
    }
    // Only a module whose thread was lost can have left a frame empty.
    for index in 0..tables.names.frames.len() {
        if tables.names.frames[index].places.is_empty() {
            tables.names.frames[index] = tables.without_module(profile, Frame::Label(Label::UnknownCode), scripts);
        }
    }
    tables.copy_sources();
    Names { functions: tables.functions.items, ..tables.names }
}

impl Tables {
    fn without_module(&mut self, profile: &Profile, frame: Frame, scripts: &Scripts) -> NamedFrame {
        let origin = Origin { module: None, is_own: false, has_lines: true };
        let place = match frame {
            Frame::Native { .. } => return NamedFrame::default(),
            Frame::Gap(gap) => self.place(&Resolved::plain(gap.name(), ""), origin),
            Frame::Label(label @ Label::CompiledBytecode) => {
                self.place(&Resolved { role: Role::Plumbing, ..Resolved::plain(label.name(), "jit") }, origin)
            }
            Frame::Label(label) => {
                self.place(&Resolved::plain(label.name(), if label == Label::Kernel { "kernel" } else { "" }), origin)
            }
            Frame::Handover { to, link } => {
                self.place(&Resolved::plain(link.name(&profile.pools[to as usize]), ""), origin)
            }
            Frame::Script { function, line } => {
                self.script_place(&profile.scripts[function as usize], scripts.files[function as usize].as_ref(), line)
            }
        };
        NamedFrame { places: vec![place], ..NamedFrame::default() }
    }

    fn script_place(&mut self, script: &ScriptFunction, located: Option<&Arc<Located>>, line: u32) -> Place {
        // Code from a string or the command line may be the user's; a runtime's built-in code is not.
        let marks = language(&script.language).map_or(&[][..], |language| language.built_in_files);
        let is_built_in = marks.iter().any(|mark| script.file.starts_with(mark.as_bytes()));
        let origin = Origin { module: None, is_own: !is_built_in, has_lines: true };
        let file = located.map(|located| self.file(located, origin));
        let written = |source| RUNTIMES.iter().find_map(|runtime| runtime.written_line(script, line, source));
        let line = located.and_then(|located| located.text()).and_then(written).unwrap_or(line);
        let known = |line: u32| Some(line).filter(|&line| line > 0 && file.is_some());
        let function = Function {
            name: script.name.clone(),
            language: script.language.clone(),
            file,
            line: known(script.first_line),
            is_coroutine: script.is_coroutine,
            is_being_compiled: script.is_being_compiled,
            ..Function::default()
        };
        let role = if script.is_being_compiled { Role::Plumbing } else { Role::Code } as i32;
        Place { function: self.functions.id(function), file, line: known(line), role, inlined: false }
    }

    /// Libraries make code from strings too. It is the user's only if no script file is.
    fn disown_made_up_code(&mut self) {
        let is_made_up = |file: &SourceFile| {
            languages().flat_map(|language| language.made_up_files).any(|mark| file.path.starts_with(mark))
        };
        if self.names.files.iter().any(|file| file.own && !is_made_up(file)) {
            self.names.files.iter_mut().filter(|file| is_made_up(file)).for_each(|file| file.own = false);
        }
    }

    fn places(&mut self, places: &[Resolved], origin: Origin) -> Vec<Place> {
        places
            .iter()
            .enumerate()
            .map(|(depth, place)| Place { inlined: depth > 0, ..self.place(place, origin) })
            .collect()
    }

    fn place(&mut self, place: &Resolved, origin: Origin) -> Place {
        let function = Function {
            name: place.name.to_string(),
            language: place.language.to_owned(),
            module: origin.module,
            file: place.defined.as_ref().map(|line| self.file(&line.file, origin)),
            line: place.defined.as_ref().map(|line| line.number),
            own: place.is_own
                || (origin.is_own && !origin.has_lines && &*place.name != "_start" && !place.name.ends_with("@plt")),
            ..Function::default()
        };
        let file = place.line.as_ref().map(|line| self.file(&line.file, origin));
        if let Some((file, generated)) = file.zip(place.line.as_ref().and_then(|line| line.generated.clone())) {
            // The compiler ran here, so its input is the user's unless it was installed.
            self.generated.entry(file).or_insert_with(|| {
                self.names.files[file as usize].own = !own::is_installed(&self.located[file as usize].path);
                generated
            });
        }
        Place {
            function: self.functions.id(function),
            file,
            line: place.line.as_ref().map(|line| line.number),
            inlined: false,
            role: place.role as i32,
        }
    }

    fn file(&mut self, located: &Arc<Located>, origin: Origin) -> FileId {
        if let Some(&id) = self.files.get(&located.path) {
            return id;
        }
        let id = self.names.files.len() as FileId;
        let own = own::is_own_source(&located.path, located.readable.is_some(), origin.is_own)
            && !located.text().is_some_and(own::is_generated);
        self.names.files.push(SourceFile { path: text::from_path(&located.path), own, ..SourceFile::default() });
        self.files.insert(located.path.clone(), id);
        self.located.push(located.clone());
        id
    }

    fn copy_sources(&mut self) {
        let mut wanted = vec![BTreeSet::new(); self.located.len()];
        let mut reached: FxHashMap<(FileId, u32), u32> = FxHashMap::default();
        for place in self.names.frames.iter().flat_map(NamedFrame::all_places) {
            let (Some(file), Some(line)) = (place.file, place.line) else { continue };
            wanted[file as usize].extend(line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT));
            let function = &self.functions.items[place.function as usize];
            let is_within = |&first: &u32| function.file == Some(file) && line.wrapping_sub(first) < LONGEST_FUNCTION;
            if let Some(first) = function.line.filter(is_within) {
                reached.entry((file, first)).and_modify(|last| *last = line.max(*last)).or_insert(line);
            }
        }
        for ((file, first), last) in reached {
            wanted[file as usize]
                .extend(self.located[file as usize].text().into_iter().flat_map(|source| source.function(first, last)));
        }
        for (id, numbers) in (0..).zip(wanted).filter(|(_, numbers)| !numbers.is_empty()) {
            let located = &self.located[id as usize];
            let compiled =
                self.generated.get(&id).map(|generated| generated.lines_of(&located.path)).unwrap_or_default();
            let line = |number| {
                let compiled = compiled.get(&number);
                // What was compiled is the truth, whatever the file says now.
                let text = compiled.map(|line| &*line.text).or_else(|| located.text()?.line(number))?;
                let translation = compiled.map(|line| Translation {
                    score: line.score,
                    code: line.code.chars().take(LONGEST_TRANSLATION).collect(),
                });
                Some(SourceLine {
                    number,
                    text: text.chars().take(LONGEST_LINE).collect(),
                    translation,
                    loop_end: None,
                })
            };
            self.names.files[id as usize].lines = numbers.into_iter().filter_map(line).collect();
        }
    }
}
