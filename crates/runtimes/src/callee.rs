//! How a function is named beside the line that called it.

pub enum AsCallee {
    /// It passes its call on, as a decorator does, so what it calls is named.
    Wrapper,
    /// Words that say more than its name, such as `import pandas`.
    Alias(String),
    /// It runs one operator of a library of tensors, which is named after the callee.
    Operator(String),
    /// It does one operation of a lazy pipeline, however far below the line.
    Operation(String),
    /// It asks a lazy pipeline's next operation for its work, which is then not the caller's.
    NextOperation,
}
