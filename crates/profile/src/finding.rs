//! Something that the user should know, and what to do about it.

/// The code of the finding that every profile has if it is not whole.
pub const INCOMPLETE: &str = "incomplete-profile";
pub const HEAP_UNAVAILABLE: &str = "heap-unavailable";
pub const HEAP_INCOMPLETE: &str = "heap-incomplete";
pub const TRY_TOUCHED: &str = "Record with `--measure touched`, which sees any allocator.";
pub const HEAP_STILL_IN_USE: &str = "heap-still-in-use";

/// A fact about a build, a machine or a recording that limits the answer.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message, serde::Serialize)]
pub struct Finding {
    /// A stable name for scripts, such as `no-debug-info`.
    #[prost(string, tag = "1")]
    pub code: String,
    #[prost(string, optional, tag = "2")]
    pub module: Option<String>,
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(string, optional, tag = "4")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), module: None, message: message.into(), fix: None }
    }

    pub fn in_module(self, module: impl Into<String>) -> Self {
        Self { module: Some(module.into()), ..self }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
