//! Names a few addresses while the recording goes on, for a stack whose shape depends on what they are.

use crate::lookup::Lookup;
use crate::{Inputs, Options};
use scoville_binary::DebugSearch;
use scoville_profile::{ModuleId, Profile};
use scoville_runtimes::{Binary, Context, DebugStore, Resolved};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub struct Early(Context);

impl Early {
    pub fn new(profile: &Profile, inputs: &Inputs) -> Self {
        Self(crate::context(profile, inputs, &Options::default()))
    }

    /// For each address, its function and those inlined into it, outermost first. It reads the binary anew.
    pub fn name(&self, module: ModuleId, addresses: &[u64], inputs: &Inputs) -> Vec<Vec<Resolved>> {
        let Some(open) = inputs.images.get(&module).filter(|open| open.image.is_unchanged()) else { return Vec::new() };
        let name = || {
            let store = DebugStore::find(&open.image, DebugSearch { root: open.root.clone(), ..Default::default() });
            let binary = Binary::load(String::new(), &open.image, &store, &self.0);
            let lookup = Lookup::new(&binary);
            addresses.iter().map(|&address| lookup.places(address)).collect()
        };
        // A fault in a parser must not cost the recording.
        catch_unwind(AssertUnwindSafe(name)).unwrap_or_default()
    }
}
