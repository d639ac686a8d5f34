//! One module per command.

pub mod attach;
pub mod demo;
mod demo_workload;
mod recording;
pub mod report;
pub mod run;
pub mod timeline;
