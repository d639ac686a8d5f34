pub mod features;
pub mod ruby;
