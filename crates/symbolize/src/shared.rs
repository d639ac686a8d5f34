//! Functions that a compiler or a linker has folded into one, since their code was the same.

use crate::Shares;
use crate::lookup::Lookup;
use crate::named::Named;
use rustc_hash::FxHashMap;
use scoville_binary::{Definition, Folded, Symbol};
use scoville_profile::{Finding, FrameId};
use scoville_runtimes::Resolved;
use std::collections::BTreeSet;
use std::sync::Arc;

const MOST_NAMES: usize = 3;
/// A smaller share of the time earns no finding.
const NOTABLE_SHARE: f64 = 0.01;

/// Gives each frame in shared code all its names, and under a call that tells which is meant, that one.
/// `frames` and `named` are in the same order.
pub fn tell_apart(
    lookup: &Lookup,
    frames: &[(u64, FrameId)],
    named: &mut [(FrameId, Named)],
    shares: &Shares,
) -> Option<Finding> {
    let symbols = &lookup.binary.symbols;
    let sharing = |address| {
        let symbol = symbols.at(address)?;
        let all: Vec<&Symbol> = [symbol].into_iter().chain(symbols.aliases_of(symbol)).collect();
        (all.len() > 1 && names(lookup, &all).len() > 1).then_some(all)
    };
    let candidates: Vec<_> = frames.iter().map(|&(address, _)| sharing(address)).collect();
    let all = || candidates.iter().flatten().flatten();
    // Only a name that is not mangled can be a mere alias, or be told apart by a call.
    let is_described = |symbol: &&&Symbol| lookup.demangle(&symbol.name, None).1.is_none_or(has_calls);
    let starts: FxHashMap<_, _> =
        all().filter(is_described).map(|symbol| (symbol.name.to_vec(), symbol.range.start)).collect();
    let debug = lookup.binary.debug.as_ref().filter(|_| !starts.is_empty());
    let folded = debug.map_or_else(Folded::default, |debug| debug.folded(&starts));
    let is_function = |symbol: &&Symbol| {
        lookup.demangle(&symbol.name, None).1.is_some() || folded.definitions.contains_key(&*symbol.name)
    };
    let mut by_name = FxHashMap::<Arc<str>, f64>::default();
    for ((&(address, id), (_, named)), all) in frames.iter().zip(named).zip(&candidates) {
        let functions: Vec<&Symbol> = all.iter().flatten().copied().filter(is_function).collect();
        let names = names(lookup, &functions);
        let Some(first) = named.places.first().filter(|_| names.len() > 1) else { continue };
        for &(call, _) in frames {
            let callee = folded.calls.get(&call.wrapping_add(1));
            if let Some(callee) = callee.filter(|callee| functions.iter().any(|symbol| *symbol.name == ***callee)) {
                let place = one_of_them(lookup, callee, folded.definitions.get(callee), address);
                named.by_caller.push((call, vec![Resolved { language: first.language, ..place }]));
            }
        }
        let name: Arc<str> = joined(&names).into();
        *by_name.entry(name.clone()).or_default() += shares.executing(id);
        // What was inlined there is as uncertain as the function.
        let is_own = first.line.as_ref().is_some_and(|line| !scoville_runtimes::own::is_installed(&line.file.path));
        named.places = vec![Resolved { is_own, ..Resolved::plain(name, first.language) }];
    }
    let (name, _) =
        by_name.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, share)| share >= NOTABLE_SHARE)?;
    let message = format!(
        "Some functions were folded into one, since their code was the same. Unless the call says which is meant, a \
         row has all their names and no line, as `{name}` would."
    );
    let fix = "Link without `--icf`. With rustc, pass `-Z merge-functions=disabled`; with gcc, `-fno-ipa-icf`.";
    Some(Finding::new("shared-code", message).with_fix(fix))
}

fn has_calls(language: &str) -> bool {
    scoville_runtimes::language(language).is_some_and(|language| language.describes_calls)
}

/// Instances of one generic function have the same lines, and count as one.
fn names(lookup: &Lookup, symbols: &[&Symbol]) -> Vec<Arc<str>> {
    let mut written = BTreeSet::new();
    let names: BTreeSet<Arc<str>> = symbols.iter().map(|symbol| lookup.demangle(&symbol.name, None).0).collect();
    names.into_iter().filter(|name| written.insert(without_arguments(name))).collect()
}

/// Angle brackets that follow a name hold its arguments.
fn without_arguments(name: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0);
    for letter in name.chars() {
        match letter {
            '<' if depth > 0
                || (plain.ends_with(|last| last != ' ' && last != '<') && !plain.ends_with("operator")) =>
            {
                depth += 1;
            }
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
    }
    plain
}

fn joined(names: &[Arc<str>]) -> String {
    let shown = names[..names.len().min(MOST_NAMES)].join(" or ");
    if names.len() > MOST_NAMES { format!("{shown} or {} more", names.len() - MOST_NAMES) } else { shown }
}

fn one_of_them(lookup: &Lookup, symbol: &[u8], definition: Option<&Definition>, address: u64) -> Resolved {
    let place = Resolved::plain(lookup.demangle(symbol, None).0, "native");
    let Some(Definition { function, lines }) = definition else { return place };
    let line = lines[..lines.partition_point(|&(start, _)| start <= address)].last().map(|&(_, line)| line);
    let in_its_file = |line| lookup.binary.line(function.file.as_deref(), line);
    Resolved { defined: in_its_file(function.line), line: in_its_file(line), ..place }
}
