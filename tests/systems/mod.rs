pub mod checks;
pub mod glibcs;
pub mod kernels;
