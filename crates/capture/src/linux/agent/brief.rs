//! Keeps the agent out of the tools that a script starts over and over, since loading it takes half as long as they do.
//!
//! Perf events still sample them. A later run may be long after all, and then lacks what only the agent gives. So this
//! is only for a program that has no lines to lose, and that cannot start one which has.

use super::threads::Threads;
use crate::linux::sys::MILLISECOND;
use rustc_hash::FxHashMap;
use scoville_agent::{LeftOut, Refusal};
use scoville_binary::Image;
use scoville_events::{AGENT_PATH, Backing, Content, Event, EventKind};
use std::path::{Path, PathBuf};

/// A program is left out after so many runs that each took less CPU time than this.
const LEAST_RUNS: u32 = 16;
const BRIEF_NS: u64 = 3 * MILLISECOND;
/// One such run gives it the agent for good. A shorter one may only be a virtual machine's pause.
const LONG_NS: u64 = 50 * MILLISECOND;
const MOST_PROGRAMS: usize = 4096;
/// How the names of the functions that start a program begin.
const STARTERS: [&str; 7] = ["execl", "execv", "fexecve", "posix_spawn", "system", "popen", "wordexp"];

/// A path and an inode.
type Program = (PathBuf, u64);

enum Standing {
    /// With its brief runs so far.
    Watched(u32),
    LeftOut {
        _place: LeftOut,
    },
    NeedsAgent,
}

#[derive(Default)]
struct Run {
    program: Option<Program>,
    libraries: Vec<PathBuf>,
    has_agent: bool,
}

#[derive(Default)]
pub struct BriefPrograms {
    programs: FxHashMap<Program, Standing>,
    /// By process.
    runs: FxHashMap<u32, Run>,
}

fn has_nothing_to_lose(program: &Path, libraries: &[PathBuf]) -> bool {
    let starts_programs =
        |image: &Image| image.imports_any(|name| STARTERS.iter().any(|start| name.starts_with(start.as_bytes())));
    let is_plain = |image: Image| !starts_programs(&image) && !image.has_section(".debug_info");
    Image::open(program).is_ok_and(|image| !image.has_section(".symtab") && is_plain(image))
        && libraries.iter().all(|path| Image::open(path).is_ok_and(is_plain))
}

impl BriefPrograms {
    /// `ran_ns` is the CPU time of the event's thread since its exec.
    pub fn observe(&mut self, &Event { pid, tid, ref kind, .. }: &Event, ran_ns: u64, threads: &mut Threads) {
        match kind {
            EventKind::Exec => {
                self.keep_agent(pid);
                self.runs.insert(pid, Run::default());
            }
            &EventKind::Start { parent_pid, .. } => self.keep_agent(parent_pid),
            EventKind::Map(mapping) => {
                if let Backing::File { path, content, .. } = &mapping.backing {
                    self.map(pid, path, content, threads);
                }
            }
            _ if tid != pid => {}
            _ if ran_ns >= LONG_NS => self.keep_agent(pid),
            EventKind::Exit => {
                if let Some(run) = self.runs.remove(&pid).filter(|run| run.has_agent && ran_ns < BRIEF_NS) {
                    self.count(run, threads);
                }
            }
            _ => {}
        }
    }

    /// The kernel maps the program first.
    fn map(&mut self, pid: u32, path: &Path, content: &Content, threads: &mut Threads) {
        let Some(run) = self.runs.get_mut(&pid) else { return };
        if path.as_os_str() == AGENT_PATH {
            return run.has_agent = true;
        }
        let &Content::Unopened { inode } = content else { return };
        if run.program.is_some() {
            return run.libraries.push(path.to_owned());
        }
        if let Some(Standing::LeftOut { .. }) = self.programs.get(run.program.insert((path.to_owned(), inode))) {
            threads.note_refusal(pid, Refusal::Brief);
        }
    }

    fn keep_agent(&mut self, pid: u32) {
        if let Some(standing) = self.runs.remove(&pid).and_then(|run| self.standing_of(run.program?)) {
            *standing = Standing::NeedsAgent;
        }
    }

    fn count(&mut self, Run { program, libraries, .. }: Run, threads: &Threads) {
        let Some(((path, inode), agent)) = program.zip(threads.agent.as_ref()) else { return };
        let Some(standing) = self.standing_of((path.clone(), inode)) else { return };
        match standing {
            Standing::Watched(runs) if *runs < LEAST_RUNS => *runs += 1,
            Standing::Watched(_) => {
                let place = has_nothing_to_lose(&path, &libraries).then(|| agent.stay_out_of(&path, inode)).flatten();
                log::debug!("{} is brief; the agent stays out of it: {}", path.display(), place.is_some());
                *standing = place.map_or(Standing::NeedsAgent, |_place| Standing::LeftOut { _place });
            }
            Standing::LeftOut { .. } | Standing::NeedsAgent => {}
        }
    }

    fn standing_of(&mut self, program: Program) -> Option<&mut Standing> {
        let has_room = self.programs.len() < MOST_PROGRAMS || self.programs.contains_key(&program);
        has_room.then(|| self.programs.entry(program).or_insert(Standing::Watched(0)))
    }

    pub fn forget_process(&mut self, pid: u32) {
        self.runs.remove(&pid);
    }
}
