//! The binaries of a recording: each is opened once, however many processes map it.

use crate::tracker::ProfileWriter;
use rustc_hash::FxHashMap;
use scoville_binary::{DebugSearch, FileStamp, Image};
use scoville_capture::{Backing, Content, Mapping};
use scoville_profile::{Finding, Module, ModuleId, ModuleKind, Profile, text};
use scoville_stack::Code;
use scoville_symbolize::{Inputs, OpenImage};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

pub struct Modules {
    pub materials: Inputs,
    debug_dirs: Vec<PathBuf>,
    by_identity: FxHashMap<Module, Rc<Code>>,
    /// Saves parsing a file again only to learn its identity.
    by_file: FxHashMap<(PathBuf, FileStamp), Rc<Code>>,
    /// The paths in `materials` lead through these descriptors.
    roots: Vec<Arc<File>>,
}

fn own_vdso() -> Option<Image> {
    Image::from_bytes(scoville_capture::own_vdso()?, Path::new("[vdso]")).ok()
}

/// The running kernel's vDSO, if a profile was recorded with the same.
pub fn vdso_of(profile: &Profile) -> Option<(ModuleId, OpenImage)> {
    let image = own_vdso()?;
    let id = profile
        .modules
        .iter()
        .position(|module| module.kind() == ModuleKind::Vdso && module.build_id == image.build_id)?;
    Some((id as ModuleId, OpenImage { image: Arc::new(image), root: None }))
}

fn described(path: &Path, kind: ModuleKind) -> Module {
    Module { path: path.as_os_str().as_encoded_bytes().to_vec(), kind: kind as i32, ..Module::default() }
}

impl Modules {
    pub fn new(debug_dirs: Vec<PathBuf>) -> Self {
        let materials = Inputs { is_same_boot: true, ..Inputs::default() };
        Self {
            materials,
            debug_dirs,
            by_identity: FxHashMap::default(),
            by_file: FxHashMap::default(),
            roots: Vec::new(),
        }
    }

    /// A module with no binary to read.
    pub fn opaque(&mut self, name: &Path, kind: ModuleKind, writer: &mut ProfileWriter) -> Rc<Code> {
        let entry = self.by_identity.entry(described(name, kind));
        entry.or_insert_with_key(|module| Rc::new(Code::opaque(writer.add_module(module.clone())))).clone()
    }

    /// The one module for all code that nothing describes.
    pub fn anonymous(&mut self, writer: &mut ProfileWriter) -> Rc<Code> {
        self.opaque(Path::new("[anonymous]"), ModuleKind::Anonymous, writer)
    }

    /// A module for one object file from a JIT.
    pub fn jit_object(&mut self, image: Arc<Image>, writer: &mut ProfileWriter) -> Rc<Code> {
        let id = writer.add_module(described(&image.path, ModuleKind::Jit));
        self.materials.images.insert(id, OpenImage { image: image.clone(), root: None });
        Rc::new(Code::new(id, image, DebugSearch::default()))
    }

    /// The code behind a mapping, and its bias.
    pub fn of_mapping(&mut self, mapping: Mapping, writer: &mut ProfileWriter) -> (Rc<Code>, u64) {
        let code = match mapping.backing {
            Backing::Anonymous => return (self.anonymous(writer), 0),
            Backing::Vdso => self.vdso(writer),
            Backing::File { path, content, root } => self.file(&path, content, root, writer),
        };
        let bias = code.image().and_then(|image| image.load_bias(mapping.range.clone(), mapping.file_offset));
        (code, bias.unwrap_or(mapping.range.start.wrapping_sub(mapping.file_offset)))
    }

    fn vdso(&mut self, writer: &mut ProfileWriter) -> Rc<Code> {
        let key = (PathBuf::from("[vdso]"), FileStamp::default());
        if let Some(code) = self.by_file.get(&key) {
            return code.clone();
        }
        let code = match own_vdso() {
            Some(image) => self.hold(image, ModuleKind::Vdso, None, writer),
            None => self.opaque(&key.0, ModuleKind::Unreadable, writer),
        };
        self.by_file.entry(key).or_insert(code).clone()
    }

    fn file(&mut self, path: &Path, content: Content, root: Option<Arc<File>>, writer: &mut ProfileWriter) -> Rc<Code> {
        let mut key = None;
        let image = match content {
            Content::Open(file) => {
                key = file
                    .metadata()
                    .ok()
                    .filter(|_| root.is_none())
                    .map(|metadata| (path.to_owned(), FileStamp::of(&metadata)));
                if let Some(code) = key.as_ref().and_then(|key| self.by_file.get(key)) {
                    return code.clone();
                }
                Image::from_file(&file, path).map_err(|error| error.to_string())
            }
            // The file at that path has the sections too, if it is the same build after all.
            Content::Loaded(bytes) => {
                Image::from_loaded_parts(bytes, path).map_err(|error| error.to_string()).map(|loaded| {
                    Image::open(path)
                        .ok()
                        .filter(|file| !file.build_id.is_empty() && file.build_id == loaded.build_id)
                        .unwrap_or(loaded)
                })
            }
            Content::Missing(reason) => Err(reason),
        };
        let code = match image {
            Ok(image) => self.hold(image, ModuleKind::File, root, writer),
            // JITs map their code from nameless files.
            Err(_) if path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:") => self.anonymous(writer),
            Err(reason) => {
                let code = self.opaque(path, ModuleKind::Unreadable, writer);
                let message =
                    format!("{} could not be read, so its rows show offsets: {reason}.", text::from_path(path));
                self.materials.faults.insert(code.module, Finding::new("unreadable-module", message));
                code
            }
        };
        self.by_file.extend(key.map(|key| (key, code.clone())));
        code
    }

    fn hold(
        &mut self,
        image: Image,
        kind: ModuleKind,
        root: Option<Arc<File>>,
        writer: &mut ProfileWriter,
    ) -> Rc<Code> {
        let FileStamp { size, modified_ns } = image.stamp;
        let module = Module { build_id: image.build_id.clone(), size, modified_ns, ..described(&image.path, kind) };
        if let Some(code) = self.by_identity.get(&module) {
            return code.clone();
        }
        let id = writer.add_module(module.clone());
        let held = OpenImage { image: Arc::new(image), root: root.as_deref().map(scoville_capture::path_through) };
        self.roots.extend(root);
        let search = DebugSearch { debug_dirs: self.debug_dirs.clone(), root: held.root.clone(), use_servers: false };
        let code = Rc::new(Code::new(id, held.image.clone(), search));
        self.materials.images.insert(id, held);
        self.by_identity.entry(module).or_insert(code).clone()
    }
}
