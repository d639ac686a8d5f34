//! A folder to build and record in, as a given user.

use super::Report;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Root,
    Ordinary,
}

fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

/// Root can test as both. Anyone else tests as themselves.
pub fn users() -> Vec<User> {
    if is_root() { vec![User::Root, User::Ordinary] } else { vec![User::Ordinary] }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Runs a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}{}",
        output.status,
        text(&output.stdout),
        text(&output.stderr)
    );
    output
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub struct Scratch {
    dir: tempfile::TempDir,
    pub user: User,
}

impl Scratch {
    /// Holds `./scoville`, since an ordinary user may be unable to reach the build folder.
    pub fn new(user: User) -> Self {
        super::host::begin_test();
        let dir = tempfile::Builder::new().prefix("scoville-test-").tempdir().unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o777)).unwrap();
        let (built, link) = (env!("CARGO_BIN_EXE_scoville"), dir.path().join("scoville"));
        if fs::hard_link(built, &link).is_err() {
            output_of(Command::new("cp").arg(built).arg(link));
        }
        Self { dir, user }
    }

    /// As an ordinary user, with a copy of these files or folder contents from `tests/`.
    pub fn with(paths: &[&str]) -> Self {
        Self::new(User::Ordinary).copy(paths)
    }

    /// With these programs of `tests/workloads/native` built.
    pub fn native(user: User, programs: &[&str]) -> Self {
        let scratch = Self::new(user).copy(&["workloads/native"]);
        output_of(scratch.command("make").args(["-s", "OUT=bin"]).args(programs));
        scratch
    }

    pub fn copy(self, paths: &[&str]) -> Self {
        for path in paths {
            let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path);
            let source = if source.is_dir() { source.join(".") } else { source };
            output_of(Command::new("cp").args(["-R", "--preserve=timestamps"]).arg(source).arg(self.path(".")));
        }
        if is_root() && self.user == User::Ordinary && !paths.is_empty() {
            let entries = fs::read_dir(self.dir.path())
                .unwrap()
                .map(|entry| entry.unwrap().path())
                .filter(|path| !path.ends_with("scoville"));
            output_of(Command::new("chown").args(["-hR", &format!("{NOBODY}:{NOBODY}")]).args(entries));
        }
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        text(&fs::read(self.path(name)).unwrap_or_default())
    }

    /// A command that runs in this folder, as this folder's user.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env("HOME", self.dir.path()).stdin(Stdio::null());
        command.env_remove("DEBUGINFOD_URLS").env_remove("XDG_CACHE_HOME").env_remove("COLUMNS");
        if is_root() && self.user == User::Ordinary {
            // The folders of root's own tools are closed to others.
            command.uid(NOBODY).gid(NOBODY).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        }
        command
    }

    pub fn scoville(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(self.path("scoville"));
        command.args(arguments);
        command
    }

    /// Runs a shell script that must succeed. Returns its stdout, then its stderr.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = output_of(self.command("/bin/bash").args(["-ec", script]));
        text(&output.stdout) + &text(&output.stderr)
    }

    /// Builds `NAME` from `tests/fixtures/NAME.c`.
    pub fn fixture(self, name: &str, flags: &str) -> Self {
        let scratch = self.copy(&["workloads/native/burn.h", &format!("fixtures/{name}.c")]);
        scratch.sh(&format!(
            "gcc -O2 -g -Wall -Wextra -Werror -fno-optimize-sibling-calls -pthread {name}.c -o {name} {flags}"
        ));
        scratch
    }

    /// `scoville report --json`, with all its rows.
    #[track_caller]
    pub fn report(&self, arguments: &[&str]) -> Report {
        Report::parse(&output_of(self.scoville(&["report", "--json", "-n", "0"]).args(arguments)).stdout)
    }

    /// Checks the bytes under each marked line of the last profile, to within a tenth.
    #[track_caller]
    pub fn assert_bytes(&self, options: &str, file: &str, expected: &[(&str, f64)]) -> Report {
        let report = self.report(&options.split(' ').chain(["--stacks"]).collect::<Vec<_>>());
        for &(mark, bytes) in expected {
            let found = report.bytes_at(file, self.marked_line(file, mark));
            assert!((found - bytes).abs() <= bytes / 10.0, "{options}: {mark} has {found}, not {bytes}, in {report}");
        }
        report
    }

    /// Where a word such as `HOT75` stands in a source file, past the comment that opens it.
    #[track_caller]
    pub fn marked_line(&self, file: &str, mark: &str) -> u64 {
        let source = self.read(file);
        let found = source.lines().zip(1..).filter(|(line, _)| line.contains(mark)).last();
        found.unwrap_or_else(|| panic!("{file} has no {mark}")).1
    }
}

/// A process that is killed if its test ends first.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }

    /// Such as `signal("INT")`.
    pub fn signal(&self, name: &str) {
        output_of(Command::new("/bin/bash").args(["-c", &format!("kill -{name} {}", self.pid())]));
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        wait_until("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
