//! The binaries of a recording: each is opened once, however many processes map it.

use rustc_hash::{FxHashMap, FxHashSet};
use scoville_binary::{DebugSearch, FileStamp, Image};
use scoville_events::{Backing, Content, Mapping, Root};
use scoville_profile::{Builder, Carry, Finding, Module, ModuleId, ModuleKind, text};
use scoville_symbolize::{Inputs, OpenImage};
use scoville_unwind::Code;
use scoville_unwind::jit::Symbol;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

pub struct Modules {
    pub inputs: Inputs,
    debug_dirs: Vec<PathBuf>,
    by_identity: FxHashMap<Module, Rc<Code>>,
    /// Saves parsing a file again only to learn its identity.
    by_file: FxHashMap<(PathBuf, FileStamp), Rc<Code>>,
}

fn described(path: &Path, kind: ModuleKind) -> Module {
    Module { path: path.as_os_str().as_encoded_bytes().to_vec(), kind: kind as i32, ..Module::default() }
}

impl Modules {
    pub fn new(debug_dirs: Vec<PathBuf>, is_same_boot: bool) -> Self {
        Self {
            inputs: Inputs { is_same_boot, ..Inputs::default() },
            debug_dirs,
            by_identity: FxHashMap::default(),
            by_file: FxHashMap::default(),
        }
    }

    /// Carries the code that is in use, and lets go of every module that nothing has carried.
    pub fn carry(&mut self, mut codes: Vec<Rc<Code>>, carry: &mut Carry) {
        codes.iter().for_each(|code| _ = carry.module(code.module()));
        self.by_identity.retain(|_, code| carry.carried_module(code.module()).is_some());
        self.by_file.retain(|_, code| carry.carried_module(code.module()).is_some());
        codes.extend(self.by_identity.values().cloned());
        let mut renumbered = FxHashSet::default();
        for code in codes.iter().filter(|code| renumbered.insert(Rc::as_ptr(code))) {
            code.begin_window(carry.module(code.module()));
        }

        let Inputs { images, open_roots, faults, jit_lines, late_symbols, script_files, .. } = &mut self.inputs;
        carry.keep_by_module(images);
        carry.keep_by_module(faults);
        carry.keep_by_module(jit_lines);
        late_symbols.clear();
        let mut roots: FxHashSet<&PathBuf> = images.values().filter_map(|open| open.root.as_ref()).collect();
        open_roots.retain(|root| roots.remove(&root.path));
        script_files.keep(carry.to.profile().scripts.iter().map(|script| text::to_path(&script.file)));
    }

    fn opaque(&mut self, name: &Path, kind: ModuleKind, builder: &mut Builder) -> Rc<Code> {
        self.without_binary(described(name, kind), builder)
    }

    fn without_binary(&mut self, module: Module, builder: &mut Builder) -> Rc<Code> {
        let entry = self.by_identity.entry(module);
        entry.or_insert_with_key(|module| Rc::new(Code::opaque(builder.add_module(module.clone())))).clone()
    }

    pub fn kernel(&mut self, builder: &mut Builder) -> Rc<Code> {
        self.without_binary(
            Module { counts_from_text: true, ..described(Path::new("[kernel]"), ModuleKind::Kernel) },
            builder,
        )
    }

    /// A module for one function that a JIT has listed.
    pub fn jit_symbol(&mut self, symbol: &Symbol, builder: &mut Builder) -> ModuleId {
        let id =
            builder.add_module(Module { path: symbol.name.clone(), kind: ModuleKind::Jit as i32, ..Module::default() });
        self.inputs.jit_lines.insert(id, symbol.lines.clone());
        id
    }

    /// A new module for all of one process's code that nothing describes. Its addresses are that process's own.
    pub fn anonymous(builder: &mut Builder) -> Rc<Code> {
        Rc::new(Code::anonymous(builder.add_module(described(Path::new("[anonymous]"), ModuleKind::Anonymous))))
    }

    /// A module for one object file from a JIT.
    pub fn jit_object(&mut self, image: Arc<Image>, builder: &mut Builder) -> Rc<Code> {
        let id = builder.add_module(described(&image.path, ModuleKind::Jit));
        self.inputs.images.insert(id, OpenImage { image: image.clone(), root: None });
        Rc::new(Code::new(id, image, DebugSearch::default()))
    }

    /// The code behind a mapping, and its bias. `None` for anonymous code.
    pub fn of_mapping(&mut self, mapping: Mapping, builder: &mut Builder) -> Option<(Rc<Code>, u64)> {
        let code = match mapping.backing {
            Backing::Anonymous | Backing::Gone => return None,
            Backing::Vdso(bytes) => self.vdso(bytes, builder),
            Backing::File { path, content, root } => self.file(&path, content, root, builder)?,
        };
        let bias = code.image().and_then(|image| image.load_bias(mapping.range.clone(), mapping.file_offset));
        Some((code, bias.unwrap_or(mapping.range.start.wrapping_sub(mapping.file_offset))))
    }

    fn vdso(&mut self, bytes: Option<Arc<[u8]>>, builder: &mut Builder) -> Rc<Code> {
        let key = (PathBuf::from("[vdso]"), FileStamp::default());
        if let Some(code) = self.by_file.get(&key) {
            return code.clone();
        }
        let code = match bytes.and_then(|bytes| Image::from_bytes(bytes.to_vec(), &key.0).ok()) {
            Some(image) => self.hold(image, ModuleKind::Vdso, None, builder),
            None => self.opaque(&key.0, ModuleKind::Unreadable, builder),
        };
        self.by_file.entry(key).or_insert(code).clone()
    }

    fn file(
        &mut self,
        path: &Path,
        content: Content,
        root: Option<Arc<Root>>,
        builder: &mut Builder,
    ) -> Option<Rc<Code>> {
        let mut key = None;
        let image = match content {
            Content::Open(file) => {
                key = file
                    .metadata()
                    .ok()
                    .filter(|_| root.is_none())
                    .map(|metadata| (path.to_owned(), FileStamp::of(&metadata)));
                if let Some(code) = key.as_ref().and_then(|key| self.by_file.get(key)) {
                    return Some(code.clone());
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
            Content::Unopened { .. } => Err("its source did not open it".to_owned()),
        };
        let code = match image {
            Ok(image) => self.hold(image, ModuleKind::File, root, builder),
            // JITs map their code from nameless files.
            Err(_) if path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:") => return None,
            Err(reason) => {
                log::info!("cannot read {}: {reason}", text::from_path(path));
                let code = self.opaque(path, ModuleKind::Unreadable, builder);
                let message =
                    format!("{} could not be read, so its rows show offsets: {reason}.", text::from_path(path));
                self.inputs.faults.insert(code.module(), Finding::new("unreadable-module", message));
                code
            }
        };
        if let Some(key) = key {
            self.by_file.insert(key, code.clone());
        }
        Some(code)
    }

    fn hold(&mut self, image: Image, kind: ModuleKind, root: Option<Arc<Root>>, builder: &mut Builder) -> Rc<Code> {
        let FileStamp { size, modified_ns } = image.stamp;
        let module = Module { build_id: image.build_id.clone(), size, modified_ns, ..described(&image.path, kind) };
        if let Some(code) = self.by_identity.get(&module) {
            return code.clone();
        }
        let id = builder.add_module(module.clone());
        let held = OpenImage { image: Arc::new(image), root: root.as_ref().map(|root| root.path.clone()) };
        self.inputs.open_roots.extend(root);
        let search = DebugSearch { debug_dirs: self.debug_dirs.clone(), root: held.root.clone(), use_servers: false };
        let code = Rc::new(Code::new(id, held.image.clone(), search));
        self.inputs.images.insert(id, held);
        self.by_identity.entry(module).or_insert(code).clone()
    }
}
