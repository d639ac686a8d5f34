//! Debug files from servers of the test's own, under elfutils' settings.

use crate::support::{Listening, Scratch, on_path};

struct Stripped(Scratch);

impl Stripped {
    fn new() -> Self {
        let scratch = Scratch::with(&["workloads/native", "fixtures/fleet/debug_server.py"]);
        scratch.sh("sed -i 's/round < 10/round < 1/' split.c; gcc -O2 -g -Wl,--build-id=0xab03 split.c -o split");
        scratch.sh("objcopy --only-keep-debug split kept && strip split");
        Self(scratch)
    }

    fn serve(&self, mode: &str) -> Option<Listening> {
        Some(Listening::start(&self.0, &on_path("/usr/bin/python3")?, &["debug_server.py", mode]))
    }

    /// The message of the failure, or an empty one for a miss. No proxy or certificate of the machine's takes part.
    fn record_with_cache(&self, settings: &str) -> Result<(), String> {
        self.0.sh(&format!("env -i HOME=$HOME {settings} ./scoville ./split"));
        let stacks = self.0.report(&["--stacks"]);
        if stacks.percent_through("split.c", 5) > 0.0 {
            return Ok(());
        }
        let has_failed = stacks.codes().contains(&"debuginfod-failed");
        Err(if has_failed { stacks.finding("debuginfod-failed")["message"].to_string() } else { String::new() })
    }

    fn record(&self, settings: &str) -> Result<(), String> {
        self.0.sh("rm -rf .cache");
        self.record_with_cache(settings)
    }

    #[track_caller]
    fn assert_fails(&self, settings: &str, words: &str) {
        let message = self.record(settings).unwrap_err();
        assert!(message.contains(words), "{settings}: {message}");
        assert!(!self.0.path(".cache/debuginfod_client/ab03/debuginfo").exists(), "{settings}");
    }
}

#[test]
fn a_server_may_be_a_folder_or_lack_its_scheme() {
    let stripped = Stripped::new();
    let Some(server) = stripped.serve("plain") else { return };
    assert_eq!(stripped.record(&format!("DEBUGINFOD_URLS={}", server.address)), Ok(()));
    stripped.0.sh("mkdir -p store/buildid/ab03; cp kept store/buildid/ab03/debuginfo");
    assert_eq!(stripped.record("DEBUGINFOD_URLS=\"file://$PWD/nothing file://$PWD/store/\""), Ok(()));
}

#[test]
fn each_scheme_has_its_own_proxy() {
    let stripped = Stripped::new();
    let (Some(server), Some(proxy)) = (stripped.serve("missing"), stripped.serve("plain")) else { return };
    let urls = format!("DEBUGINFOD_URLS=http://{}", server.address);
    assert_eq!(stripped.record(&format!("{urls} https_proxy={}", proxy.address)), Err(String::new()));
    assert_eq!(stripped.record(&format!("{urls} http_proxy={} no_proxy=127.0.0.1", proxy.address)), Err(String::new()));
    assert!(proxy.requests().is_empty());
    assert_eq!(stripped.record(&format!("{urls} http_proxy={}", proxy.address)), Ok(()));
    assert!(proxy.requests().iter().all(|request| request.starts_with("http://127.0.0.1")));
}

#[test]
fn a_private_authority_is_trusted_only_by_ssl_cert_file() {
    let (stripped, Some(_)) = (Stripped::new(), on_path("openssl")) else { return };
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    stripped.0.sh(&format!(
        "{request} -subj /CN=authority -keyout ca.key -out ca.pem
         {request} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
    let Some(server) = stripped.serve("tls") else { return };
    stripped.assert_fails(&format!("DEBUGINFOD_URLS=https://{}", server.address), "certificate");
    assert_eq!(stripped.record(&format!("DEBUGINFOD_URLS=https://{} SSL_CERT_FILE=ca.pem", server.address)), Ok(()));
}

#[test]
fn a_large_stalled_or_unverified_file_is_refused_and_not_cached() {
    let stripped = Stripped::new();
    let (Some(server), Some(stalling)) = (stripped.serve("plain"), stripped.serve("stall")) else { return };
    stripped.assert_fails(&format!("DEBUGINFOD_URLS='ima:enforcing {}'", server.address), "ima:enforcing");
    assert!(server.requests().is_empty());
    let both = format!("DEBUGINFOD_URLS='ima:enforcing {} ima:ignore {}'", stalling.address, server.address);
    assert_eq!(stripped.record(&both), Ok(()));
    stripped.assert_fails(&format!("DEBUGINFOD_URLS={} DEBUGINFOD_MAXSIZE=500", server.address), "500 bytes");
    assert!(server.requests().last().unwrap().ends_with(" 500"));
    stripped.assert_fails(&format!("DEBUGINFOD_URLS={} DEBUGINFOD_TIMEOUT=1", stalling.address), "took too long");
}

#[test]
fn a_miss_is_remembered_for_as_long_as_the_cache_says() {
    let stripped = Stripped::new();
    let Some(server) = stripped.serve("missing") else { return };
    let asked = || {
        assert_eq!(stripped.record_with_cache(&format!("DEBUGINFOD_URLS={}", server.address)), Err(String::new()));
        server.requests().iter().filter(|request| request.contains("ab03")).count()
    };
    assert_eq!([asked(), asked()], [1, 1]);
    stripped.0.sh("echo 0 > .cache/debuginfod_client/cache_miss_s");
    assert_eq!(asked(), 2);
}
