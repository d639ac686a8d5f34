//! Whether code was optimised, from the options that its compiler recorded.

use scoville_binary::Symbols;
use scoville_runtimes::{Binary, RUNTIMES};

/// A smaller part of the code, or of the time, is not worth a rebuild.
const REAL_SHARE: f64 = 0.05;
/// A large library is judged by an even sample of its functions.
const MOST_FUNCTIONS: usize = 2000;

/// The optimisation option in force. `None` if the compiler did not record its options.
pub fn level(producer: &str) -> Option<&str> {
    let options = || producer.split_whitespace().filter(|word| word.starts_with('-'));
    let is_c_compiler =
        ["GNU C", "GNU Fortran"].iter().any(|name| producer.starts_with(name)) || producer.contains("clang version");
    let default = (is_c_compiler && options().next().is_some()).then_some("no -O option");
    options().rfind(|option| option.starts_with("-O")).or(default)
}

fn is_slow(level: &str) -> bool {
    matches!(level, "-O0" | "-Og" | "no -O option")
}

pub struct Survey {
    /// Each recorded level, with its share.
    levels: Vec<(String, f64)>,
    /// From a compiler that does not record its options.
    other_evidence: Option<String>,
}

impl Survey {
    pub fn of(binary: &Binary, shares: impl Iterator<Item = (u64, f64)>) -> Self {
        let mut levels: Vec<(String, f64)> = Vec::new();
        for (address, share) in shares.filter(|&(_, share)| share > 0.0) {
            let Some(producer) = binary.debug.as_ref().and_then(|debug| debug.producer(address)) else { continue };
            let Some(level) = level(&producer) else { continue };
            match levels.iter_mut().find(|(known, _)| known == level) {
                Some((_, total)) => *total += share,
                None => levels.push((level.to_owned(), share)),
            }
        }
        levels.retain(|&(_, share)| share >= REAL_SHARE);
        Self { levels, other_evidence: RUNTIMES.iter().find_map(|runtime| runtime.unoptimized(binary)) }
    }

    /// For a binary that others built: a bundled library is no reason to call it all unoptimised.
    pub fn by_majority(mut self) -> Self {
        let lead: f64 = self.levels.iter().map(|(level, share)| if is_slow(level) { -share } else { *share }).sum();
        self.levels.retain(|(level, _)| lead <= 0.0 || !is_slow(level));
        self
    }

    /// The evidence, if a real share is unoptimised.
    pub fn fault(&self) -> Option<String> {
        let recorded = self.levels.iter().find(|(level, _)| is_slow(level));
        recorded.map(|(level, _)| format!("its debug info records {level}")).or_else(|| self.other_evidence.clone())
    }

    pub fn verdict(&self) -> String {
        match (self.fault(), &self.levels[..]) {
            (Some(evidence), _) => format!("no: {evidence}"),
            (None, []) => "unknown: no compiler options were found in its debug info".to_owned(),
            (None, levels) => {
                let levels: Vec<&str> = levels.iter().map(|(level, _)| &**level).collect();
                format!("yes: its debug info records {}", levels.join(" and "))
            }
        }
    }
}

/// The start of each function, with its share of the code.
pub fn code_shares(symbols: &Symbols) -> Vec<(u64, f64)> {
    let stride = symbols.iter().count() / MOST_FUNCTIONS + 1;
    let sizes = || {
        let written = symbols.iter().filter(|symbol| !symbol.name.ends_with(b"@plt"));
        written
            .step_by(stride)
            .map(|symbol| (symbol.range.start, symbol.range.end.saturating_sub(symbol.range.start) as f64))
    };
    let total = sizes().map(|(_, size)| size).sum::<f64>().max(1.0);
    sizes().map(|(address, size)| (address, size / total)).collect()
}

#[cfg(test)]
mod tests {
    use super::level;

    #[test]
    fn the_last_option_wins_and_silence_is_unknown() {
        assert_eq!(level("GNU C11 12.2.0 -mtune=generic -g3 -Og -O3 -fPIC"), Some("-O3"));
        assert_eq!(level("GNU C++17 12.2.0 -mtune=generic -g"), Some("no -O option"));
        for silent in ["GNU C17 12.2.0", "Debian clang version 14.0.6", "GNU AS 2.40", "GNU GIMPLE 12.2.0 -g"] {
            assert_eq!(level(silent), None);
        }
    }
}
