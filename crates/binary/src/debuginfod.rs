//! Downloads debug files by build id, sharing its settings and its cache with elfutils and gdb.
//!
//! They are described in <https://man.archlinux.org/man/debuginfod-client-config.7>.

use crate::{Image, debug_search::hex};
use scoville_http::{Method, Url};
use std::error::Error;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, io};

/// How long a miss is remembered, unless the cache's `cache_miss_s` says otherwise, and a server's failure.
const MEMORY: Duration = Duration::from_secs(600);

/// Servers that have failed are not waited for again.
static FAILED_SERVERS: Mutex<Vec<(Url, Instant)>> = Mutex::new(Vec::new());

enum Answer {
    Stored,
    Missing,
    /// It is larger than this many bytes.
    TooLarge(u64),
}

/// `None` for 0, which sets no limit.
fn limit(variable: &str, default: u64) -> Option<u64> {
    let given = env::var(variable).ok().and_then(|value| value.trim().parse::<i64>().ok());
    Some(given.map_or(default, |given| given.try_into().unwrap_or(0))).filter(|&limit| limit > 0)
}

fn cache_dir() -> Option<PathBuf> {
    let user_cache =
        || env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let usual = || {
        let old = env::home_dir().map(|home| home.join(".debuginfod_client_cache")).filter(|old| old.is_dir());
        old.or_else(|| Some(user_cache()?.join("debuginfod_client")))
    };
    env::var_os("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(usual)
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// Each server, or why it is not asked. A policy word holds for the servers after it.
fn servers(list: &str) -> Vec<Result<Url, String>> {
    let (mut servers, mut is_enforcing) = (Vec::new(), false);
    for word in list.split_whitespace() {
        if let Some(policy) = word.strip_prefix("ima:") {
            is_enforcing = policy != "ignore";
            continue;
        }
        let url = Url::parse(&if word.contains("://") { word.to_owned() } else { format!("http://{word}") });
        servers.push(match url {
            Ok(url) if is_enforcing => Err(format!(
                "{}: it is marked ima:enforcing, and scoville checks no signatures",
                scoville_http::shown(&url)
            )),
            Ok(url) if has_credentials(&url) && !scoville_http::keeps_secrets(&url) => Err(format!(
                "{}: its password would cross the network unencrypted; use https://",
                scoville_http::shown(&url)
            )),
            url => url.map_err(|error| format!("an entry of DEBUGINFOD_URLS: {error}")),
        });
    }
    servers
}

/// An empty file stands for a miss.
fn is_recent_miss(file: &fs::Metadata, cache: &Path) -> bool {
    let seconds = fs::read_to_string(cache.join("cache_miss_s")).ok().and_then(|text| text.trim().parse().ok());
    let age = file.modified().ok().and_then(|modified| modified.elapsed().ok()).unwrap_or_default();
    age < seconds.map_or(MEMORY, Duration::from_secs)
}

pub fn fetch(id: &[u8], errors: &mut Vec<String>) -> Option<PathBuf> {
    let (servers, cache) = (servers(&env::var("DEBUGINFOD_URLS").ok()?), cache_dir()?);
    let cached = cache.join(hex(id)).join("debuginfo");
    match cached.metadata() {
        Ok(file) if file.len() > 0 => return Some(cached),
        Ok(file) if is_recent_miss(&file, &cache) => return None,
        _ => {}
    }
    let failed = || FAILED_SERVERS.lock().unwrap_or_else(PoisonError::into_inner);
    failed().retain(|(_, when)| when.elapsed() < MEMORY);
    let mut misses = 0;
    for server in &servers {
        let Ok(server) = server.as_ref().map_err(|refusal| errors.push(refusal.clone())) else { continue };
        if failed().iter().any(|(known, _)| known == server) {
            continue;
        }
        let name = scoville_http::shown(server);
        let mut answer = download(server, id, &cached);
        for _ in 0..limit("DEBUGINFOD_RETRY_LIMIT", 2).unwrap_or(0) {
            answer = answer.or_else(|_| download(server, id, &cached));
        }
        match answer {
            Ok(Answer::Stored) => return Some(cached),
            Ok(Answer::Missing) => misses += 1,
            Ok(Answer::TooLarge(most)) => {
                errors.push(format!("{name}: it has more than the {most} bytes of DEBUGINFOD_MAXSIZE"))
            }
            Err(error) => {
                errors.push(format!("{name}: {}", scoville_http::explain(&*error)));
                failed().push((server.clone(), Instant::now()));
            }
        }
    }
    // A server that did not answer may have the file, and other tools share the cache.
    if misses > 0 && misses == servers.len() {
        let _ = fs::remove_file(&cached);
        let _ = fs::create_dir_all(cached.with_file_name("")).and_then(|()| fs::File::create_new(&cached));
    }
    None
}

fn download(server: &Url, id: &[u8], cached: &Path) -> Result<Answer, Box<dyn Error>> {
    const NO_LIMIT: Duration = Duration::from_secs(u32::MAX as u64);
    let url = Url::parse(&format!("{}/buildid/{}/debuginfo", server.as_str().trim_end_matches('/'), hex(id)))?;
    let most = limit("DEBUGINFOD_MAXSIZE", 0);
    if url.scheme() == "file" {
        return match fs::File::open(url.to_file_path().map_err(|()| "it names another host")?) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Answer::Missing),
            file => store(file?, most, id, cached),
        };
    }
    let seconds = |variable, default| limit(variable, default).map_or(NO_LIMIT, Duration::from_secs).min(NO_LIMIT);
    let get = |url: &Url| {
        let request = scoville_http::request(Method::GET, url, seconds("DEBUGINFOD_TIMEOUT", 90))?;
        let mut request = request.timeout(seconds("DEBUGINFOD_MAXTIME", 300));
        if let Some(most) = most {
            request = request.try_header("X-DEBUGINFOD-MAXSIZE", most)?;
        }
        if has_credentials(url) && scoville_http::keeps_secrets(url) {
            request = scoville_http::for_secrets(request.basic_auth(url.username(), url.password()), url);
        }
        request.send()
    };
    let mut response = get(&url)?;
    // A request with credentials follows no redirect by itself. Another server's URL does not have them.
    if let Some(location) = response.headers().get("Location").filter(|_| response.status().is_redirection()) {
        response = get(&url.join(location.to_str()?)?)?;
    }
    let length = response.headers().get("Content-Length").and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    match (response.status().as_u16(), most) {
        (404, _) => Ok(Answer::Missing),
        (406, Some(most)) => Ok(Answer::TooLarge(most)),
        (200, Some(most)) if length > Some(most) => Ok(Answer::TooLarge(most)),
        (200, _) => store(response, most, id, cached),
        _ => Err(format!("it answered {}", response.status()).into()),
    }
}

fn store(body: impl Read, most: Option<u64>, id: &[u8], cached: &Path) -> Result<Answer, Box<dyn Error>> {
    fs::create_dir_all(cached.with_file_name(""))?;
    let (partial, most) = (cached.with_extension(format!("{}.partial", std::process::id())), most.unwrap_or(u64::MAX));
    let stored = (|| -> Result<Answer, Box<dyn Error>> {
        if io::copy(&mut body.take(most.saturating_add(1)), &mut fs::File::create(&partial)?)? > most {
            return Ok(Answer::TooLarge(most));
        }
        if Image::open(&partial)?.build_id != id {
            return Err("it sent the debug file of another build".into());
        }
        fs::rename(&partial, cached)?;
        Ok(Answer::Stored)
    })();
    let _ = fs::remove_file(&partial);
    stored
}
