//! An option that a runtime must be given, and that its program must not notice.

/// The agent adds it to a variable as the runtime starts, and takes it out again once the runtime has opened a file
/// for it. So the program never sees it, and a process that has no agent never gets it.
#[derive(Debug)]
pub struct HiddenOption {
    /// The runtime is a program whose name begins like this, and that has this symbol.
    pub program: &'static str,
    pub symbol: &'static str,
    pub variable: &'static str,
    pub text: &'static str,
    /// It is left out if one of the runtime's own options begins with one of these words.
    pub unless: &'static str,
    /// The option makes the runtime write a file whose name ends like this. That is kept in memory.
    pub discarded: &'static str,
}

impl HiddenOption {
    /// The agent adds this to the name of a perf map that the runtime writes, which marks the file as ours to remove.
    pub const MAP_SUFFIX: &str = ".scoville";
}
