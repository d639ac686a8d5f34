pub mod arm64;
pub mod windows;
