pub mod go;
pub mod imports;
pub mod invisible;
pub mod jit;
pub mod runtimes;
pub mod touched;
