pub mod features;
pub mod gem;
pub mod ruby;
