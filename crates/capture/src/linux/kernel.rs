//! Which version of Linux this is.

use crate::machine::kernel_setting;

pub type Version = (u32, u32, u32);

fn parse(text: &str) -> Version {
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// Debian and Ubuntu always put a 0 last in the release. Debian has the true version in its description of the build,
/// and Ubuntu at the end of its signature.
fn upstream(release: &str, build: &str, signature: &str) -> Version {
    let own = parse(release);
    let others = [build.split_once("Debian ").map(|(_, rest)| rest), signature.split_whitespace().next_back()];
    others.into_iter().flatten().map(parse).find(|other| (other.0, other.1) == (own.0, own.1)).unwrap_or(own)
}

/// That of the mainline kernel which this one is built from.
pub fn version() -> Version {
    let [release, build] = ["osrelease", "version"].map(|name| kernel_setting(name).unwrap_or_default());
    upstream(&release, &build, &std::fs::read_to_string("/proc/version_signature").unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distributions_release_does_not_hide_the_version() {
        assert_eq!(upstream("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", ""), (6, 1, 27));
        assert_eq!(upstream("6.2.0-39-generic", "#40-Ubuntu SMP", "Ubuntu 6.2.0-39.40-generic 6.2.16\n"), (6, 2, 16));
        assert_eq!(upstream("6.3.12-200.fc38.x86_64", "#1 SMP PREEMPT_DYNAMIC", ""), (6, 3, 12));
        assert_eq!(upstream("6.1.30", "#1 SMP built on Debian 12.2", ""), (6, 1, 30));
    }
}
