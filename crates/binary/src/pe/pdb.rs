//! Names, lines and inlined calls from the PDB file that MSVC or clang wrote beside a binary.

use crate::{DebugSearch, Image, SourceFrame, SourceFunction, UnwindTables};
use object::Object;
use pdb_addr2line::{Context, ContextPdbData, TypeFormatterFlags, pdb::PDB};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use typed_arena::Arena;

pub struct PdbFile {
    data: ContextPdbData<'static, 'static, File>,
    base: u64,
}

fn open(path: &Path, build_id: &[u8]) -> Option<ContextPdbData<'static, 'static, File>> {
    let mut pdb = PDB::open(File::open(path).ok()?).ok()?;
    let information = pdb.pdb_information().ok()?;
    // Tools that edit a PDB raise the age in its header, and leave the one that the linker wrote here.
    let age = pdb.debug_information().ok()?.age().unwrap_or(information.age);
    let is_same_build = build_id == [&information.guid.to_bytes_le()[..], &age.to_le_bytes()].concat();
    is_same_build.then(|| ContextPdbData::try_from_pdb(pdb).ok()).flatten()
}

impl PdbFile {
    /// Adds to `refused` the files with the right name that are damaged or belong to another build.
    pub fn find(image: &Image, search: &DebugSearch, refused: &mut Vec<PathBuf>) -> Option<Self> {
        let (base, file) = (super::base(image)?, image.object()?);
        let named = String::from_utf8_lossy(file.pdb_info().ok()??.path());
        let mut candidates = search.places_of(&image.path.with_file_name(named.rsplit(['/', '\\']).next()?));
        // A binary must not make us call on a file server of its choice.
        let is_local = !named.replace('/', "\\").starts_with("\\\\");
        candidates.extend(Some(PathBuf::from(&*named)).filter(|path| is_local && path.is_absolute()));
        candidates.into_iter().filter(|path| path.is_file()).find_map(|path| {
            let data = open(&path, &image.build_id);
            if data.is_none() && !refused.contains(&path) {
                refused.push(path);
            }
            Some(Self { data: data?, base })
        })
    }
}

pub struct Pdb<'a> {
    context: Context<'a, 'static>,
    base: u64,
    files: Arena<String>,
}

impl<'a> Pdb<'a> {
    pub fn new(file: &'a PdbFile) -> Result<Self, String> {
        let only_names = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        let context = file.data.make_context_with_formatter_flags(only_names).map_err(|error| error.to_string())?;
        Ok(Self { context, base: file.base, files: Arena::new() })
    }

    fn relative(&self, address: u64) -> Option<u32> {
        address.checked_sub(self.base)?.try_into().ok()
    }

    /// The function at an address and each one inlined into it, outermost first.
    pub fn frames(&self, address: u64, tables: &UnwindTables) -> Result<Vec<SourceFrame<'_>>, String> {
        let found = self.relative(address).map_or(Ok(None), |relative| self.context.find_frames(relative));
        let Some(found) = found.map_err(|error| error.to_string())? else { return Ok(Vec::new()) };
        // A public symbol has no size, and the nearest one may belong to the function before.
        let start = self.base.wrapping_add(found.start_rva.into());
        let is_bounded = tables.function_at(address).is_some_and(|range| range.start == start);
        if !is_bounded && found.frames.iter().all(|frame| frame.line.is_none()) {
            return Ok(Vec::new());
        }
        let frames = found.frames.into_iter().rev().map(|frame| {
            /// MSVC's marks for code that belongs to no line.
            const HIDDEN: [u32; 3] = [0, 0xfeefee, 0xf00f00];
            let file = frame.file.map(|file| self.files.alloc(file.into_owned()).as_str());
            let named = |name: String| SourceFunction { name: name.into(), ..SourceFunction::default() };
            let line = frame.line.filter(|line| !HIDDEN.contains(line));
            SourceFrame { function: frame.function.map(named).map(Rc::new), file, line, column: None }
        });
        Ok(frames.collect())
    }

    /// The bounds of a function that has lines. The unwind table omits those that call nothing.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let found = self.context.find_frames(self.relative(address)?).ok()??;
        let place = |relative: u32| self.base.wrapping_add(relative.into());
        found.frames.last()?.line.and(Some(place(found.start_rva)..place(found.end_rva?)))
    }
}
