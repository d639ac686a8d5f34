//! Kernel function names, from /proc/kallsyms.

use crate::Job;
use crate::named::{Named, NamedModule};
use scoville_binary::without_clone_suffix;
use std::fs::File;
use std::io::{BufRead, BufReader};

/// Each symbol's start, with its name if it is a function.
type Symbols = Vec<(u64, Option<Box<str>>)>;

#[derive(Default)]
pub struct KernelSymbols {
    symbols: Symbols,
    /// They serve for any address below this. Those of loaded modules may change, and are read each time.
    lasting_below: u64,
}

impl KernelSymbols {
    pub(crate) fn name(&mut self, job: &Job, is_same_boot: bool) -> NamedModule {
        let mut module = NamedModule::by_address(job, "kernel");
        let base = if job.module.counts_from_text { scoville_binary::kernel::text_address() } else { Some(0) };
        let Some(base) = base.filter(|_| is_same_boot) else { return module };
        let highest = job.frames.iter().map(|&(address, _)| address.wrapping_add(base)).max().unwrap_or(0);
        if highest >= self.lasting_below {
            self.symbols.clear();
            *self = Self::read_past(highest).unwrap_or_default();
        }
        for (&(address, _), (_, named)) in job.frames.iter().zip(&mut module.frames) {
            // Symbols state no size: one covers an address only if it is code and another follows it.
            let after = self.symbols.partition_point(|&(start, _)| start <= address.wrapping_add(base));
            if let Some((_, Some(name))) =
                after.checked_sub(1).filter(|_| after < self.symbols.len()).map(|index| &self.symbols[index])
            {
                *named = Named::plain(without_clone_suffix(name), "kernel");
            }
        }
        module
    }

    fn read_past(highest: u64) -> Option<Self> {
        let mut input = BufReader::with_capacity(64 << 10, File::open("/proc/kallsyms").ok()?);
        let (mut symbols, mut lasting_below, mut line) = (Vec::new(), 0, String::new());
        while input.read_line(&mut line).ok()? > 0 {
            let mut fields = line.split_ascii_whitespace();
            let (start, kind, name) = (u64::from_str_radix(fields.next()?, 16).ok()?, fields.next()?, fields.next()?);
            let is_function = ["t", "T", "w", "W"].contains(&kind) && !name.starts_with("_e");
            if start != 0 && !name.starts_with("__pi_") {
                symbols.push((start, is_function.then(|| name.into())));
            }
            // The kernel's own symbols come first and in order. Making the list is slow, so stop early.
            if fields.next().is_none() {
                lasting_below = start;
                if start > highest && symbols.len() > 1 {
                    break;
                }
            }
            line.clear();
        }
        symbols.sort_by_key(|&(start, _)| start);
        Some(Self { symbols, lasting_below })
    }
}
