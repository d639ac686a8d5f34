//! The phases that several runtimes have, and that reports know by name.

pub const GARBAGE_COLLECTION: &str = "garbage collection";
/// A script's own import of a module or a package.
pub const IMPORTING: &str = "importing";
/// The loading of native libraries and images.
pub const LOADING: &str = "loading";
pub const COMPILING: &str = "compiling";
pub const DISPATCH: &str = "dispatch";
pub const START_UP: &str = "start-up";
pub const EXIT: &str = "exit";

/// The functions that reports show in place of an interpreter's own code: in two of its phases, and in any other.
pub const STAND_INS: [&str; 3] = ["[interpreter start-up]", "[interpreter exit]", "[interpreter]"];
