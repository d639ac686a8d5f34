//! Facts about the machine that scoville runs on. A system that lacks one gives nothing.

use std::sync::Arc;

pub(crate) fn kernel_setting(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().to_owned())
}

pub fn boot_id() -> String {
    kernel_setting("random/boot_id").unwrap_or_default()
}

pub fn host_name() -> String {
    if cfg!(windows) { std::env::var("COMPUTERNAME").ok() } else { kernel_setting("hostname") }.unwrap_or_default()
}

/// The library that this kernel maps into every 64-bit process.
pub fn vdso() -> Option<Arc<[u8]>> {
    #[cfg(target_os = "linux")]
    return crate::linux::own_vdso();
    #[cfg(not(target_os = "linux"))]
    None
}
