//! libvips. A line only builds a pipeline or drains it, so its callee is the operation that was computing.

use crate::{AsCallee, Binary, Building, Naming, Recording, Resolved, Runtime, Symbolizer};
use rustc_hash::FxHashMap;
use scoville_binary::{SourceFrame, inspect};

pub struct Vips;

const PULLS: [&str; 5] = [
    "vips_region_prepare",
    "vips_region_prepare_to",
    "vips_region_generate",
    "vips_region_fill",
    "vips_reorder_prepare_many",
];
const LOADERS: [(&str, &str); 5] = [
    ("read_jpeg_generate", "jpegload"),
    ("png2vips_generate", "pngload"),
    ("rad2vips_generate", "radload"),
    ("rtiff_fill_region", "tiffload"),
    ("rtiff_stripwise_generate", "tiffload"),
];

/// The operation whose pixels a function computes.
fn operation(function: &str) -> Option<&str> {
    if let Some((_, loader)) = LOADERS.iter().find(|(name, _)| *name == function) {
        return Some(loader);
    }
    let rest = function.strip_prefix("vips_")?;
    let name = ["_vector_gen", "_gen_vector", "_gen", "_generate"].iter().find_map(|end| rest.strip_suffix(end))?;
    Some(name.trim_end_matches("_base")).filter(|name| !["region", "image"].contains(name))
}

impl Runtime for Vips {}

impl Recording for Vips {}

impl Naming for Vips {
    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        let is_stripped_vips = !binary.symbols.has_local_names() && binary.image.exported(PULLS[0]).is_some();
        is_stripped_vips.then(|| Box::new(Gates::of(binary)) as _)
    }

    fn as_callee(&self, function: &str, _: &str, _: Option<&str>) -> Option<AsCallee> {
        if PULLS.contains(&function) {
            return Some(AsCallee::NextOperation);
        }
        operation(function).map(|name| AsCallee::Operation(format!("vips {name}")))
    }
}

impl Building for Vips {}

/// By start address, the functions that give libvips's own profiler their name, as in `vips_cast_gen: work`.
/// One that gives several has none.
struct Gates(FxHashMap<u64, Option<String>>);

impl Gates {
    fn of(binary: &Binary) -> Self {
        let mut names = FxHashMap::<u64, Option<String>>::default();
        let Some(strings) = binary.image.section(".rodata") else { return Self(names) };
        for gate in strings.data.split(|&byte| byte == 0).filter_map(|bytes| std::str::from_utf8(bytes).ok()) {
            let Some((name, _)) = gate.split_once(": work").filter(|(name, _)| operation(name).is_some()) else {
                continue;
            };
            for user in inspect::string_users(binary.image, gate) {
                let Some(function) = binary.function_range(user) else { continue };
                names.entry(function.start).or_insert_with(|| Some(name.to_owned())).take_if(|known| known != name);
            }
        }
        Self(names)
    }
}

impl Symbolizer for Gates {
    fn refine(&self, binary: &Binary, address: u64, _: &[SourceFrame], places: &mut Vec<Resolved>) {
        let name = binary.function_range(address).and_then(|function| self.0.get(&function.start)?.as_deref());
        if let (Some(name), Some(place), None) = (name, places.first_mut(), binary.symbols.at(address)) {
            place.name = name.into();
        }
    }
}
