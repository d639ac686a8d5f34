pub mod compare;
pub mod diff;
pub mod exports;
pub mod html;
pub mod html_rows;
pub mod pages;
pub mod timeline;
pub mod views;
