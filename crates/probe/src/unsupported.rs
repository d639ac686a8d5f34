//! Stands in for the probe on systems that have none.

use crate::Message;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::sync::Arc;

pub enum Probe {}

impl Probe {
    pub fn new(_wants_heap: bool) -> io::Result<Self> {
        Err(io::Error::other("it works only on Linux"))
    }

    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        match *self {}
    }

    pub fn library(&self) -> Arc<File> {
        match *self {}
    }

    pub fn read(&mut self, _out: &mut Vec<Message>) -> u64 {
        match *self {}
    }

    pub fn lost_marks(&self) -> u64 {
        match *self {}
    }
}
