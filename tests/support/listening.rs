//! A server of the test's own on loopback, which prints its port and then a line for each request.

use super::{Background, Scratch, wait_until};
use std::path::{Path, PathBuf};

pub struct Listening {
    pub address: String,
    log: PathBuf,
    _process: Background,
}

impl Listening {
    pub fn start(scratch: &Scratch, python: &Path, arguments: &[&str]) -> Self {
        let (file, log) = tempfile::NamedTempFile::new_in(scratch.path(".")).unwrap().keep().unwrap();
        let _process = Background::start(scratch.command(python).args(arguments).stdout(file));
        let read = || std::fs::read_to_string(&log).unwrap();
        wait_until("the server listens", || read().contains('\n'));
        Self { address: format!("127.0.0.1:{}", read().trim()), log, _process }
    }

    pub fn requests(&self) -> Vec<String> {
        std::fs::read_to_string(&self.log).unwrap().lines().skip(1).map(str::to_owned).collect()
    }
}
