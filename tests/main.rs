//! The real binary on real programs. Each folder is a suite of `scripts/test`, which installs its tools.

#[path = "causes/mod.rs"]
mod suite_causes;
#[path = "core/mod.rs"]
mod suite_core;
#[path = "cross/mod.rs"]
mod suite_cross;
#[path = "julia/mod.rs"]
mod suite_julia;
#[path = "native/mod.rs"]
mod suite_native;
#[path = "python/mod.rs"]
mod suite_python;
#[path = "ruby/mod.rs"]
mod suite_ruby;
#[path = "runtimes/mod.rs"]
mod suite_runtimes;
#[path = "scripts/mod.rs"]
mod suite_scripts;
#[path = "systems/mod.rs"]
mod suite_systems;
#[path = "views/mod.rs"]
mod suite_views;
mod support;
