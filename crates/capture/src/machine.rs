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

/// The width of the CPU's widest vectors.
pub fn vector_bytes() -> u32 {
    #[cfg(target_arch = "x86_64")]
    return 16 << (u32::from(is_x86_feature_detected!("avx2")) + u32::from(is_x86_feature_detected!("avx512f")));
    #[cfg(not(target_arch = "x86_64"))]
    16
}

/// The library that this kernel maps into every 64-bit process.
pub fn vdso() -> Option<Arc<[u8]>> {
    #[cfg(target_os = "linux")]
    return crate::linux::own_vdso();
    #[cfg(not(target_os = "linux"))]
    None
}
