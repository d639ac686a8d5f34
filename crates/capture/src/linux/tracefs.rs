//! The file system in which the kernel describes its tracepoints.

use rustix::fs::{Mode, OFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use std::io;

pub fn read_tracefs(path: &str) -> io::Result<String> {
    let mounted = std::fs::read_to_string(format!("/sys/kernel/tracing/{path}"));
    if !mounted.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return mounted;
    }
    // This mount is attached nowhere, so no other process sees it.
    let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    let root = fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
    io::read_to_string(std::fs::File::from(rustix::fs::openat(root, path, OFlags::CLOEXEC, Mode::empty())?))
}
