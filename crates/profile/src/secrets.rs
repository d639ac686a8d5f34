//! Masks the passwords and tokens in a command line, before it is stored.

use regex::bytes::{Captures, Regex};
use std::sync::LazyLock;

const MASK: &[u8] = b"***";

/// A name whose value is a secret, such as `--db-password`, `PGPASSWORD` or `apiKey`. It must end as it does, so that
/// `--max-tokens` and `--password-file` keep their values.
const NAME: &str = r"(?:password|passwd|passphrase|secret|token|credentials?|(?:\b|_)(?:pass|pwd|auth|sig|signature)|(?:api|access|secret|private|auth|account|license|master|encryption)[-_.]?key(?:[-_]base)?)";
/// A NUL parts the words. A word may be a whole script for a shell, whose values end at a space or are quoted.
const VALUE: &str = r#"(?:"[^"\x00]*"|'[^'\x00]*'|[^\x00\s&;"']+)"#;

/// In each, the secret is what follows the first group.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let client = |names: &str, option: &str, value: &str| {
        format!(r"((?:^|[/\s\x00])(?:{names})(?:[\x00 ][^|;&\n]*?)?[\x00 ]{option}){value}")
    };
    let patterns = [
        format!(r"((?:^|\x00)[\w.-]*{NAME}=|\x00--?[\w.-]*{NAME}\x00)[^\x00-][^\x00]*"),
        format!(r#"({NAME}["']?(?:=|: ?| = )){VALUE}"#),
        format!(r"( --?[\w.-]*{NAME} +){VALUE}"),
        r#"((?:authorization|cookie): *|\bbearer +)[^\x00"'\n]+"#.to_owned(),
        r"(://[^\x00\s/:@]*:)[^\x00\s/]+(@)".to_owned(),
        r"(\b)(?-i:(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|[sr]k_live_|xox[a-z]-|AKIA|AIza)[\w-]{16,}|eyJ[\w-]+\.[\w-]+\.[\w-]+)"
            .to_owned(),
        client(r"mysql\w*|mariadb[\w-]*|7z[ar]?", "(?-i:-p)", VALUE),
        client(r"sshpass|mongo\w*|(?:docker|podman)[\x00 ]login", r"(?-i:-p)[\x00 ]?", VALUE),
        client("redis-cli|valkey-cli", r"-a[\x00 ]", VALUE),
        client("openssl", r"(?:-k|-passin|-passout)[\x00 ]", VALUE),
        client("curl", r"(?:(?-i:-[a-zA-Z#]*[uU])|--user|--proxy-user)[\x00 ]?[^\x00\s:]*:", VALUE),
    ];
    patterns.iter().map(|pattern| Regex::new(&format!("(?i-u){pattern}")).expect("the patterns are fixed")).collect()
});

/// Most commands have none of these, and so never pay for compiling the patterns.
fn may_hold_a_secret(line: &str) -> bool {
    const SIGNS: [&str; 32] = [
        "pass",
        "pwd",
        "secret",
        "token",
        "credential",
        "auth",
        "sig",
        "key",
        "cookie",
        "bearer",
        "://",
        "ghp_",
        "gho_",
        "ghu_",
        "ghs_",
        "ghr_",
        "_pat_",
        "glpat",
        "hf_",
        "sk-",
        "_live_",
        "xox",
        "akia",
        "aiza",
        "eyj",
        "-p",
        "-a",
        "curl",
        "openssl",
        "mysql",
        "mongo",
        "login",
    ];
    let line = line.to_ascii_lowercase();
    SIGNS.iter().any(|sign| line.contains(sign))
}

/// `line` has a NUL between its words.
pub fn mask_line(line: &str) -> String {
    if !may_hold_a_secret(line) {
        return line.to_owned();
    }
    let masked = |found: &Captures| {
        let (before, after) = (&found[1], found.get(2).map_or(&b""[..], |after| after.as_bytes()));
        // `--no-password` takes no value.
        let is_flag =
            before.trim_ascii_start().strip_prefix(b"\0").unwrap_or(before.trim_ascii_start()).starts_with(b"--no-");
        if is_flag { found[0].to_vec() } else { [before, MASK, after].concat() }
    };
    let mask = |line: Vec<u8>, pattern: &Regex| pattern.replace_all(&line, masked).into_owned();
    String::from_utf8_lossy(&PATTERNS.iter().fold(line.into(), mask)).into_owned()
}

pub fn mask_words(words: &[String]) -> Vec<String> {
    if words.is_empty() { Vec::new() } else { mask_line(&words.join("\0")).split('\0').map(str::to_owned).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(line: &str) -> String {
        mask_line(&line.replace('|', "\0")).replace('\0', "|")
    }

    #[test]
    fn secrets_are_masked_and_their_names_stay() {
        for (line, expected) in [
            ("app|--password=hunter 2&x|-v", "app|--password=***|-v"),
            ("app|--db-password|hunter2|in.txt", "app|--db-password|***|in.txt"),
            (
                "env|PGPASSWORD=a|AWS_SECRET_ACCESS_KEY=b|HF_TOKEN=c|psql",
                "env|PGPASSWORD=***|AWS_SECRET_ACCESS_KEY=***|HF_TOKEN=***|psql",
            ),
            ("java|-Ddb.apiKey=a|-jar|x", "java|-Ddb.apiKey=***|-jar|x"),
            ("sh|-c|app --token abc --pass='a b' out; ls", "sh|-c|app --token *** --pass=*** out; ls"),
            (
                "app|postgres://me:p@ss@db/x?sslmode=on&token=abc&n=1",
                "app|postgres://me:***@db/x?sslmode=on&token=***&n=1",
            ),
            ("curl|-H|Authorization: Basic abc|-u|me:pw|x", "curl|-H|Authorization: ***|-u|me:***|x"),
            ("app|{\"secret\": \"a b\", \"n\": 1}", "app|{\"secret\": ***, \"n\": 1}"),
            ("/usr/bin/mysql|-u|me|-phunter2|-P3306", "/usr/bin/mysql|-u|me|-p***|-P3306"),
            (
                "sh|-c|curl -fsSLu me:pw x; openssl enc -k pw -in x",
                "sh|-c|curl -fsSLu me:*** x; openssl enc -k *** -in x",
            ),
            ("sshpass|-p|hunter2|ssh|host", "sshpass|-p|***|ssh|host"),
            ("git|clone|https://ghp_0123456789abcdefABCD@example.org/x", "git|clone|https://***@example.org/x"),
        ] {
            assert_eq!(masked(line), expected);
        }
    }

    #[test]
    fn other_words_stay() {
        for line in [
            "train.py|--max-tokens|512|--tokenizer=gpt2|--password-file|/run/pw|--author=me",
            "psql|--no-password|shop",
            "mkdir|-p|out|--bypass=1|--key|name|https://example.org:8080/a@b",
            "app|--password|--verbose|grüße",
        ] {
            assert_eq!(masked(line), line);
        }
    }
}
