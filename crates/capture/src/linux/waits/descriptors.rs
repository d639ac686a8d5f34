//! What is at the other end of a descriptor: a file, a port, or a process of the recording.

use crate::linux::{procfs, sys};
use rustc_hash::FxHashMap;
use scoville_events::{Awaited, Budget, ThreadTable, WakeSource};
use scoville_profile::text;
use std::os::unix::fs::MetadataExt;

/// Processes come and go at the ends of a pipe.
const FORGET_AFTER_NS: u64 = 200 * sys::MILLISECOND;
/// With more descriptors than this in all processes, the other end is not looked for.
const MOST_SEARCHED: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Socket {
    port: u16,
    /// 0 for one that listens.
    peers_port: u16,
}

/// The processes that have each pipe or socket open, by its link and whether they can write to it.
type Holders = FxHashMap<(String, bool), Vec<u32>>;

#[derive(Default)]
pub struct Descriptors {
    /// Those of TCP, by link.
    sockets: FxHashMap<String, Socket>,
    reading_sockets: Budget,
    /// With the time of the search. `None` if it was given up.
    holders: (u64, Option<Holders>),
}

/// A row of `/proc/net/tcp`.
fn socket_in(line: &str) -> Option<(String, Socket)> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let port = |column: usize| u16::from_str_radix(words.get(column)?.rsplit_once(':')?.1, 16).ok();
    let socket = Socket { port: port(1)?, peers_port: port(2)? };
    words.get(9).filter(|&&inode| inode != "0").map(|inode| (format!("socket:[{inode}]"), socket))
}

fn read(path: &str) -> Option<(String, bool)> {
    let link = text::from_path(&std::fs::read_link(path).ok()?);
    let is_writable = !link.starts_with("pipe:") || std::fs::symlink_metadata(path).ok()?.mode() & 0o200 != 0;
    Some((link, is_writable))
}

fn search(table: &ThreadTable) -> Option<Holders> {
    let (mut holders, mut searched) = (Holders::default(), 0);
    for (&pid, process) in &table.processes {
        let folder = process.threads.first().and_then(|&tid| std::fs::read_dir(procfs::thread_file(tid, "fd")).ok());
        for entry in folder.into_iter().flatten().flatten() {
            searched += 1;
            if searched > MOST_SEARCHED {
                return None;
            }
            let Some(end) = read(&entry.path().to_string_lossy()) else { continue };
            let pids = holders.entry(end).or_default();
            pids.extend((pids.last() != Some(&pid)).then_some(pid));
        }
    }
    Some(holders)
}

impl Descriptors {
    pub fn describe(&mut self, tid: u32, number: i32, table: &ThreadTable) -> Awaited {
        let path = procfs::thread_file(tid, &format!("fd/{number}"));
        let Some((link, is_writable)) = read(&path) else { return Awaited::default() };
        if link.starts_with("pipe:") {
            return self.held_by((link, !is_writable), table);
        }
        if link.starts_with('/') {
            let is_a_file =
                std::fs::metadata(&path).is_ok_and(|it| !std::os::unix::fs::FileTypeExt::is_fifo(&it.file_type()));
            let source = if is_a_file { WakeSource::Outside } else { WakeSource::Unknown };
            return Awaited { source, target: Some(link), ..Awaited::default() };
        }
        let Some(Socket { port, peers_port }) = self.socket(tid, &path, &link) else { return Awaited::default() };
        let find =
            |wanted: Socket| self.sockets.iter().find(|(_, socket)| **socket == wanted).map(|(link, _)| link.clone());
        let is_inbound = find(Socket { port, peers_port: 0 }).is_some();
        let other_end = find(Socket { port: peers_port, peers_port: port });
        let outside = Awaited { source: WakeSource::Outside, ..Awaited::default() };
        let awaited = other_end.map_or(outside, |link| self.held_by((link, true), table));
        match is_inbound {
            true => Awaited { source: WakeSource::Client, target: Some(format!("clients on port {port}")), ..awaited },
            false => Awaited { target: Some(format!("port {peers_port}")), ..awaited },
        }
    }

    fn socket(&mut self, tid: u32, path: &str, link: &str) -> Option<Socket> {
        let (began_ns, spent_ns, mut protocol) = (sys::now_ns(), sys::own_cpu_ns(), [0; 32]);
        if !self.sockets.contains_key(link)
            && self.reading_sockets.is_due(began_ns)
            && rustix::fs::getxattr(path, "system.sockprotoname", &mut protocol).is_ok()
            && protocol.starts_with(b"TCP")
        {
            let tables = ["net/tcp", "net/tcp6"].map(|name| std::fs::read_to_string(procfs::thread_file(tid, name)));
            self.sockets = tables.iter().flatten().flat_map(|table| table.lines()).filter_map(socket_in).collect();
            self.reading_sockets = Budget::one_in(100);
            self.reading_sockets.charge(began_ns, sys::own_cpu_ns() - spent_ns);
            self.holders.0 = 0;
        }
        self.sockets.get(link).copied()
    }

    fn held_by(&mut self, end: (String, bool), table: &ThreadTable) -> Awaited {
        let (now_ns, (searched_ns, holders)) = (sys::now_ns(), &self.holders);
        let other = (end.0.clone(), !end.1);
        let is_new = holders
            .as_ref()
            .is_some_and(|it| !it.contains_key(&end) && !it.contains_key(&other) && end.0.starts_with("pipe:"));
        let has_new_process = table.processes.values().any(|process| process.exec_ns > Some(*searched_ns));
        if now_ns > searched_ns + FORGET_AFTER_NS || is_new || (has_new_process && holders.is_some()) {
            self.holders = (now_ns, search(table));
        }
        let (source, peer) =
            match self.holders.1.as_ref().map(|holders| holders.get(&end).map_or(&[][..], Vec::as_slice)) {
                None => (WakeSource::Unknown, None),
                Some([]) => (WakeSource::Outside, None),
                Some(&[only]) => (WakeSource::Process, Some(only)),
                Some(_) => (WakeSource::Process, None),
            };
        Awaited { source, peer, ..Awaited::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_has_its_ports_unless_it_is_closed() {
        let row = "0: 0100007F:9C40 0100007F:1538 01 00000000:00000000 00:00000000 00000000 0 0 4711 1 0";
        assert_eq!(socket_in(row), Some(("socket:[4711]".into(), Socket { port: 40000, peers_port: 5432 })));
        assert_eq!(socket_in(&row.replace("4711", "0")), None);
    }
}
