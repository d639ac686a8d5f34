//! One module per command.

pub mod annotate;
pub mod attach;
pub mod compare;
pub mod completions;
pub mod debug;
pub mod demo;
mod demo_workload;
pub mod diff;
pub mod doctor;
pub mod dump;
pub mod explain;
pub mod export;
mod inside;
pub mod manual;
pub mod recording;
pub mod report;
pub mod run;
pub mod timeline;
pub mod top;
