pub mod features;
pub mod jit;
pub mod julia_tasks;
pub mod package;
pub mod running;
