pub mod agent;
pub mod bpf;
pub mod locks;
pub mod push;
pub mod script_locks;
pub mod spans;
pub mod tasks;
pub mod waits;
