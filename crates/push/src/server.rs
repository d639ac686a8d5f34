//! One server: its address, its credentials, and what its answers mean.

use crate::{Format, otlp, pyroscope};
use base64::prelude::{BASE64_STANDARD, Engine};
use scoville_http::{HeaderMap, HeaderName, HeaderValue, Method, Url};
use std::io::Read;
use std::time::{Duration, SystemTime};

const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: Duration = Duration::from_secs(30);
const LONGEST_ANSWER: u64 = 4096;

pub struct Server {
    url: Url,
    format: Format,
    headers: HeaderMap,
    /// An answer may quote them, and no message may.
    secrets: Vec<String>,
}

pub enum Failure {
    /// The server could not be reached, which says nothing of the request.
    Absent(String),
    /// It may work later. The server may have said when.
    Passing(String, Option<Duration>),
    Refused(String),
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// `Retry-After` gives seconds or a date.
fn wait_in(text: &str) -> Option<Duration> {
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    text.parse().map(Duration::from_secs).ok().or_else(|| httpdate::parse_http_date(text).ok().map(until))
}

impl Format {
    fn credentials(self) -> &'static str {
        match self {
            Self::Pyroscope => "PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD, or PYROSCOPE_AUTH_TOKEN",
            Self::Otlp => "OTEL_EXPORTER_OTLP_HEADERS",
        }
    }
}

impl Server {
    /// No error quotes the URL, which may hold a password.
    pub fn new(address: &str, format: Format) -> Result<Self, String> {
        let address = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
        let example = "give one such as http://localhost:4040";
        let mut url =
            Url::parse(&address).map_err(|error| format!("the URL of --push is not valid ({error}); {example}"))?;
        if url.scheme() != "http" && !(url.scheme() == "https" && cfg!(target_os = "linux")) {
            return Err(format!("--push speaks HTTP, and on Linux HTTPS; {example}"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(format!("other users can see a password in the URL of --push; set {}", format.credentials()));
        }
        let path = if format == Format::Pyroscope { pyroscope::PATH } else { otlp::PATH };
        let base = url.path().trim_end_matches('/').trim_end_matches(path).trim_end_matches("/ingest").to_owned();
        url.set_path(&(base + path));
        let mut server = Self { url, format, headers: HeaderMap::new(), secrets: Vec::new() };
        server.read_environment()?;
        if server.has_credentials() && !scoville_http::keeps_secrets(&server.url) {
            let name = server.name();
            return Err(format!(
                "credentials would cross the network unencrypted to {name}; give --push an https:// URL"
            ));
        }
        Ok(server)
    }

    /// Any header but the tenant's name may be one.
    fn has_credentials(&self) -> bool {
        self.headers.keys().any(|name| name != "x-scope-orgid")
    }

    fn read_environment(&mut self) -> Result<(), String> {
        if self.format == Format::Otlp {
            let names = ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_PROFILES_HEADERS"];
            for (source, list) in names.into_iter().filter_map(|name| Some((name, variable(name)?))) {
                for pair in list.split(',').filter(|pair| !pair.trim().is_empty()) {
                    let (name, value) = pair.split_once('=').ok_or(format!("{source} must be a list of NAME=VALUE"))?;
                    let value = percent_encoding::percent_decode_str(value.trim()).decode_utf8_lossy();
                    self.add_secret_header(name.trim(), &value, source)?;
                }
            }
            return Ok(());
        }
        if let Some(tenant) = variable("PYROSCOPE_TENANT_ID") {
            self.add_secret_header("X-Scope-OrgID", &tenant, "PYROSCOPE_TENANT_ID")?;
        }
        if let Some(user) = variable("PYROSCOPE_BASIC_AUTH_USER") {
            let password = variable("PYROSCOPE_BASIC_AUTH_PASSWORD").unwrap_or_default();
            let value = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
            self.add_secret_header("Authorization", &value, "PYROSCOPE_BASIC_AUTH_USER")?;
            self.secrets.extend([user, password]);
        } else if let Some(token) = variable("PYROSCOPE_AUTH_TOKEN") {
            self.add_secret_header("Authorization", &format!("Bearer {token}"), "PYROSCOPE_AUTH_TOKEN")?;
        }
        Ok(())
    }

    fn add_secret_header(&mut self, name: &str, value: &str, source: &str) -> Result<(), String> {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, header) = header.ok_or(format!("{source} holds a character that no HTTP header may; correct it"))?;
        self.headers.insert(name, header);
        self.secrets.extend(value.rsplit(' ').next().map(str::to_owned));
        Ok(())
    }

    pub fn name(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub fn post(&self, body: &[u8]) -> Result<(), Failure> {
        let send = || {
            // A redirect would turn the request into one that sends nothing.
            let request = scoville_http::request(Method::POST, &self.url, PATIENCE)?.follow_redirects(false);
            let request = if self.has_credentials() { scoville_http::for_secrets(request, &self.url) } else { request };
            let mut request = request.timeout(LONGEST_REQUEST);
            request.headers_mut().extend(self.headers.clone());
            let request = match self.format {
                Format::Pyroscope => request.header("Content-Type", "application/proto"),
                Format::Otlp => {
                    request.header("Content-Type", "application/x-protobuf").header("Content-Encoding", "gzip")
                }
            };
            request.bytes(body).send()
        };
        let response = send().map_err(|error| Failure::Absent(scoville_http::explain(&error)))?;
        let (status, retry_after) = (response.status(), response.headers().get("Retry-After"));
        let wait = retry_after.and_then(|value| wait_in(value.to_str().ok()?.trim()));
        let mut answer = Vec::new();
        if let Err(error) = response.take(LONGEST_ANSWER).read_to_end(&mut answer) {
            log::debug!("the server's answer was cut short: {error}");
        }
        let answered = format!("it answered {status}");
        match status.as_u16() {
            200..=299 => match otlp::refusal(&answer).filter(|_| self.format == Format::Otlp) {
                Some(reason) => Err(Failure::Refused(format!("it refused a profile{}", self.quote(&reason)))),
                None => Ok(()),
            },
            429 | 502..=504 => Err(Failure::Passing(answered, wait)),
            // OTLP allows no other retries, and its collector answers 500 for what can never work.
            408 | 500 if self.format == Format::Pyroscope => Err(Failure::Passing(answered, wait)),
            401 | 403 => Err(Failure::Refused(format!("{answered}; check {}", self.format.credentials()))),
            300..=399 | 404 => Err(Failure::Refused(format!("{answered}; check the URL and --push-format"))),
            _ => Err(Failure::Refused(answered + &self.quote(&String::from_utf8_lossy(&answer)))),
        }
    }

    fn quote(&self, words: &str) -> String {
        const LONGEST_QUOTE: usize = 200;
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        let words = secrets.fold(words.to_owned(), |words, secret| words.replace(secret, "…"));
        let words: String = words.trim().chars().filter(|it| !it.is_control()).take(LONGEST_QUOTE).collect();
        if words.is_empty() { words } else { format!(": {words}") }
    }
}
