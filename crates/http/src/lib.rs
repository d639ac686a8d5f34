//! Requests to the servers that the user names, with the proxies and the certificates that curl would use.
//!
//! Internal to scoville: this API may change in any release.

pub use attohttpc::header::{HeaderMap, HeaderName, HeaderValue};
pub use attohttpc::{Error, Method, RequestBuilder, Response};
pub use url::Url;

use std::time::Duration;

/// It fails once the server has been silent for `patience`, whether before its answer or within it.
pub fn request(method: Method, url: &Url, patience: Duration) -> Result<RequestBuilder, Error> {
    let request = RequestBuilder::try_new(method, url)?.connect_timeout(patience).read_timeout(patience);
    let request = request.try_header("User-Agent", concat!("scoville/", env!("CARGO_PKG_VERSION")))?;
    #[cfg(target_os = "linux")]
    let request = ROOTS.iter().cloned().fold(request, RequestBuilder::add_root_certificate);
    Ok(request)
}

/// Whether credentials may be sent there: over TLS, or to this machine.
pub fn keeps_secrets(url: &Url) -> bool {
    url.scheme() == "https"
        || match url.host() {
            Some(url::Host::Domain(name)) => name == "localhost",
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            None => false,
        }
}

/// Keeps a request with credentials from a proxy that could read it, and from any other server.
pub fn for_secrets(request: RequestBuilder, url: &Url) -> RequestBuilder {
    let request = request.follow_redirects(false);
    if url.scheme() == "https" { request } else { request.proxy_settings(attohttpc::ProxySettings::builder().build()) }
}

/// The system's, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
#[cfg(target_os = "linux")]
static ROOTS: std::sync::LazyLock<Vec<rustls::pki_types::CertificateDer>> = std::sync::LazyLock::new(|| {
    let mut found = rustls_native_certs::load_native_certs();
    found.errors.iter().for_each(|error| log::info!("some certificates cannot be read: {error}"));
    // One odd certificate in the system's store would fail every request.
    found.certs.retain(|certificate| rustls::RootCertStore::empty().add(certificate.clone()).is_ok());
    found.certs
});

/// A URL as messages may show it: without a user, a password or a query.
pub fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
        .trim_end_matches('/')
        .to_owned()
}

/// A read that runs out of time reports that it would block.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    use std::io::ErrorKind::{TimedOut, WouldBlock};
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    match causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()) {
        Some(cause) if matches!(cause.kind(), TimedOut | WouldBlock) => "it took too long".to_owned(),
        Some(cause) => cause.to_string(),
        None => error.to_string(),
    }
}
