//! A dump as text and as JSON.

use crate::layout::Part;
use crate::text::{self, FAINT, HEADING, HOT, Printer, WARM, count, paint};
use crate::{Entry, Query, QueryError, Site, Stacks, json};
use scoville_profile::{Dump, DumpedTask, DumpedThread, Finding, Frame, Link, StackId, Thread, WaitReason};
use serde_json::{Value, json};
use std::fmt::Write;

const INDENT: usize = 2;

struct NamedThread<'d> {
    thread: &'d Thread,
    found: &'d DumpedThread,
    /// Outermost first.
    frames: Vec<Site<'d>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NamedTask<'d> {
    name: Option<&'d str>,
    is_running: bool,
    frames: Vec<Site<'d>>,
}

/// Where each thread and task of a dump stands.
pub struct Standings<'d> {
    dump: &'d Dump,
    threads: Vec<NamedThread<'d>>,
    tasks: Vec<NamedTask<'d>>,
}

fn entries_of(stacks: &Stacks, stack: Option<StackId>) -> Vec<Entry> {
    let mut entries = Vec::new();
    stack.inspect(|&stack| stacks.expand(stack, &mut entries));
    entries
}

fn name_task<'d>(dump: &'d Dump, stacks: &Stacks<'d>, task: &DumpedTask) -> NamedTask<'d> {
    let profile = &dump.profile;
    let mut entries = entries_of(stacks, Some(task.stack));
    let is_its = |thread: &&DumpedThread| task.running_on == Some(profile.threads[thread.thread as usize].tid);
    if let Some(thread) = dump.threads.iter().find(is_its) {
        let on_thread = entries_of(stacks, thread.stack);
        entries.extend(on_thread.into_iter().skip_while(|entry| !stacks.function(&entry.place).is_coroutine));
    }
    let is_handover =
        |entry: &Entry| matches!(profile.frames[entry.frame as usize], Frame::Handover { link: Link::Task, .. });
    let own = &entries[entries.iter().rposition(is_handover).map_or(0, |handover| handover + 1)..];
    let root = stacks.first_of_script(own).or(own.first());
    NamedTask {
        name: root.map(|root| &*stacks.function(&root.place).name),
        is_running: task.running_on.is_some(),
        frames: entries.iter().map(|entry| Site::of_entry(profile, entry)).collect(),
    }
}

impl<'d> Standings<'d> {
    /// Of the query, only `raw` applies.
    pub fn of(dump: &'d Dump, query: &Query) -> Result<Self, QueryError> {
        let (profile, stacks) = (&dump.profile, Stacks::new(&dump.profile, query)?);
        let name_thread = |found: &'d DumpedThread| NamedThread {
            thread: &profile.threads[found.thread as usize],
            found,
            frames: entries_of(&stacks, found.stack).iter().map(|entry| Site::of_entry(profile, entry)).collect(),
        };
        let mut tasks: Vec<NamedTask> = dump.tasks.iter().map(|task| name_task(dump, &stacks, task)).collect();
        tasks.sort();
        Ok(Self { dump, threads: dump.threads.iter().map(name_thread).collect(), tasks })
    }

    fn findings(&self) -> Vec<Finding> {
        let profile = &self.dump.profile;
        let mut findings: Vec<Finding> = profile.findings.iter().chain(&profile.names.findings).cloned().collect();
        let is_unexplained =
            |named: &&NamedThread| named.found.wait == Some(WaitReason::Lock) && named.found.waits_for.is_none();
        if let number @ 1.. = self.threads.iter().filter(is_unexplained).count() as u64 {
            let message = format!(
                "For {}, nothing records who could end the wait, as with a condition or a join. \
                 A deadlock through such a wait is not found.",
                count(number, "thread")
            );
            findings.push(Finding::new("unknown-holder", message));
        }
        findings
    }

    pub fn json(&self) -> Value {
        let thread = |NamedThread { thread, found, frames }: &NamedThread| {
            json!({
                "pid": thread.pid,
                "tid": thread.tid,
                "name": thread.name,
                "state": found.state,
                "wait": found.wait.map(WaitReason::name),
                "waits_for_tid": found.waits_for,
                "holds_interpreter_lock": found.holds_interpreter_lock,
                "complete": found.stack.is_some_and(|stack| self.dump.profile.gap_of(stack).is_none()),
                "frames": json::frames(frames),
            })
        };
        let task = |task: &NamedTask| json!({"name": task.name, "frames": json::frames(&task.frames)});
        json!({
            "schema": json::SCHEMA,
            "threads": self.threads.iter().map(thread).collect::<Value>(),
            "tasks": self.tasks.iter().map(task).collect::<Value>(),
            "deadlocks": self.dump.deadlocks(),
            "findings": self.findings(),
        })
    }

    fn called(&self, tid: u32) -> String {
        let thread = self.threads.iter().find(|named| named.thread.tid == tid);
        thread.map_or_else(|| format!("thread {tid}"), |named| format!("{} ({tid})", named.thread.name))
    }

    fn state(&self, found: &DumpedThread) -> String {
        let mut state = found.state.to_owned();
        state.extend(found.wait.map(|wait| format!(": {}", wait.name())));
        state.extend(found.waits_for.map(|holder| format!(", held by {}", self.called(holder))));
        state.extend((found.holds_interpreter_lock == Some(true)).then_some(", and holds the GIL/GVL"));
        state
    }

    /// Threads of one process that stand in the same place are printed once, and so are tasks.
    pub fn text(&self, printer: &Printer) -> String {
        let mut out = String::new();
        for process in self.threads.chunk_by(|a, b| a.thread.pid == b.thread.pid) {
            let Thread { pid, process_name, .. } = process[0].thread;
            let title = format!("{process_name} ({pid}), {}", count(process.len() as u64, "thread"));
            let _ = writeln!(out, "{}\n", paint(FAINT, &title));
            let mut groups: Vec<(String, &[Site], Vec<u32>)> = Vec::new();
            for named in process {
                let state = self.state(named.found);
                match groups.iter_mut().find(|(its_state, frames, _)| *its_state == state && *frames == named.frames) {
                    Some((.., tids)) => tids.push(named.thread.tid),
                    None => groups.push((state, &named.frames, vec![named.thread.tid])),
                }
            }
            for (state, frames, tids) in groups {
                let names: Vec<String> = tids.iter().map(|&tid| self.called(tid)).collect();
                let number = if names.len() > 1 { format!("{} threads: ", names.len()) } else { String::new() };
                let title = number + &text::shortened(&names.join(", "), 200);
                let parts = vec![Part::fixed(HEADING, &title), Part::fixed(WARM, &state)];
                let _ = writeln!(out, "{}", printer.row(0, parts));
                out += &(printer.stack(frames, INDENT) + "\n");
            }
        }
        for same in self.tasks.chunk_by(|a, b| a == b) {
            let number = if same.len() > 1 { format!("{} tasks", same.len()) } else { "task".to_owned() };
            let title = format!("{number} {}", same[0].name.unwrap_or("[unknown]"));
            let state = if same[0].is_running { "running" } else { "suspended" };
            let _ = writeln!(out, "{}  {}", paint(HEADING, &title), paint(WARM, state));
            out += &(printer.stack(&same[0].frames, INDENT) + "\n");
        }
        for cycle in self.dump.deadlocks() {
            let names: Vec<String> = cycle.iter().chain(&cycle[..1]).map(|&tid| self.called(tid)).collect();
            let chain = format!("{} waits for {}", names[0], names[1..].join(", which waits for "));
            let _ = writeln!(out, "{} {}", paint(HOT, "deadlock:"), paint(HEADING, &chain));
        }
        out + &printer.findings(&self.findings())
    }
}
