//! The questions that the rest of scoville asks each runtime. A runtime answers only those that concern it.

mod building;
mod naming;
mod recording;

pub use building::{Building, Check};
pub use naming::{Membership, Naming, Symbolizer};
pub use recording::{Objects, Recording};

use crate::advice::Advice;
use crate::{Context, Language};
use scoville_profile::Profile;
use std::borrow::Cow;

/// A language with its toolchain, its interpreter or its JIT.
pub trait Runtime: Recording + Naming + Building + Sync {
    fn languages(&self) -> &'static [Language] {
        &[]
    }

    fn advice(&self) -> Option<&'static Advice> {
        None
    }

    /// Corrects the lines of its script frames that only their source shows to be wrong, before they are named.
    fn mend_scripts(&self, _profile: &mut Cow<Profile>, _context: &Context) {}
}
