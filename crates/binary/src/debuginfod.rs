//! Downloads debug files by build id, sharing its settings and its cache with elfutils and gdb.

use crate::{Image, debug_search::hex};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, io};

/// Servers that failed once are not waited for again.
static FAILED_SERVERS: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn seconds(variable: &str, default: u64) -> Option<Duration> {
    let given = env::var(variable).ok().and_then(|value| value.parse().ok());
    Some(given.unwrap_or(default)).filter(|&seconds| seconds > 0).map(Duration::from_secs)
}

fn cache_dir() -> Option<PathBuf> {
    let user_cache =
        || env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    env::var_os("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(|| Some(user_cache()?.join("debuginfod_client")))
}

pub fn fetch(id: &[u8], errors: &mut Vec<String>) -> Option<PathBuf> {
    let servers = env::var("DEBUGINFOD_URLS").ok()?;
    let cached = cache_dir()?.join(hex(id)).join("debuginfo");
    // elfutils leaves an empty file to remember a miss.
    if cached.metadata().is_ok_and(|file| file.len() > 0) {
        return Some(cached);
    }
    let has_failed = |server: &str| FAILED_SERVERS.lock().is_ok_and(|failed| failed.iter().any(|one| one == server));
    for server in servers.split_whitespace().filter(|server| server.contains("://") && !has_failed(server)) {
        match download(server, id, &cached) {
            Ok(true) => return Some(cached),
            Ok(false) => {}
            Err(error) => {
                errors.push(format!("{server}: {error}"));
                if let Ok(mut failed) = FAILED_SERVERS.lock() {
                    failed.push(server.to_owned());
                }
            }
        }
    }
    None
}

/// `Ok(false)` when the server does not have the file.
fn download(server: &str, id: &[u8], cached: &Path) -> Result<bool, Box<dyn Error>> {
    let wait = seconds("DEBUGINFOD_TIMEOUT", 10);
    #[allow(deprecated, reason = "the alternative is a large C build, and debug files are no secret")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(crypto);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_resolve(wait)
        .timeout_connect(wait)
        .timeout_recv_response(wait)
        .timeout_global(seconds("DEBUGINFOD_MAXTIME", 300));
    let url = format!("{}/buildid/{}/debuginfo", server.trim_end_matches('/'), hex(id));
    let response = match config.build().new_agent().get(url).call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        other => other?,
    };
    fs::create_dir_all(cached.with_file_name(""))?;
    let partial = cached.with_extension(format!("{}.partial", std::process::id()));
    let stored = (|| -> Result<bool, Box<dyn Error>> {
        io::copy(&mut response.into_body().into_reader(), &mut fs::File::create(&partial)?)?;
        if Image::open(&partial)?.build_id != id {
            return Err("it sent the debug file of another build".into());
        }
        fs::rename(&partial, cached)?;
        Ok(true)
    })();
    let _ = fs::remove_file(&partial);
    stored
}
