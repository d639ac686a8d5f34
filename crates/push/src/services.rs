//! Which service each process belongs to, where a recording is of several.

use scoville_profile::{Profile, text};
use std::collections::{BTreeMap, HashMap};

/// A server may rewrite its command line into a title, as in `puma 6.4 (tcp://0.0.0.0:3000)`.
pub fn program_name(first_word: &str) -> &str {
    let is_title = !first_word.starts_with(['/', '.']);
    let name = first_word.split([' ', ':']).next().filter(|name| is_title && name.len() > 1).unwrap_or(first_word);
    Some(text::file_name(name)).filter(|name| !name.is_empty()).unwrap_or("unknown")
}

/// By process. It is empty for a recording of one service.
#[derive(Default)]
pub struct Services(HashMap<u32, String>);

impl Services {
    pub fn add(&mut self, first_word: &str, pids: &[u32]) {
        self.0.extend(pids.iter().map(|&pid| (pid, program_name(first_word).to_owned())));
    }

    /// The processes of each service in the next profile. With none listed, a service has them all.
    pub fn split(&mut self, profile: &Profile) -> BTreeMap<String, Vec<u32>> {
        if self.0.is_empty() {
            return [(program_name(profile.meta.command.first().map_or("", |word| word)).to_owned(), Vec::new())]
                .into();
        }
        // A parent comes before its children, and a window has every process that lives.
        let mut now = HashMap::<u32, String>::new();
        for thread in &profile.threads {
            let known = [thread.parent_pid, thread.pid].into_iter().find_map(|pid| now.get(&pid).or(self.0.get(&pid)));
            let service = known.cloned().unwrap_or_else(|| program_name(&thread.process_name).to_owned());
            now.entry(thread.pid).or_insert(service);
        }
        let mut services = BTreeMap::<String, Vec<u32>>::new();
        for (&pid, service) in &now {
            services.entry(service.clone()).or_default().push(pid);
        }
        if !now.is_empty() {
            self.0 = now;
        }
        services
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoville_profile::{Meta, Thread};

    #[test]
    fn a_service_is_named_after_its_program_or_its_title() {
        let words = ["/opt/a b/shop", "bin/shop", "puma 6.4 (tcp://0.0.0.0:3000) [app]", "gunicorn: master [a/b]"];
        assert_eq!(words.map(program_name), ["shop", "shop", "puma", "gunicorn"]);
    }

    #[test]
    fn a_child_keeps_its_service_after_its_parent_has_gone() {
        let window = |family: &[(u32, u32)]| Profile {
            threads: family.iter().map(|&(pid, parent_pid)| Thread { pid, parent_pid, ..Thread::default() }).collect(),
            ..Profile::new(Meta::default())
        };
        let mut services = Services::default();
        services.add("shop", &[1]);
        services.add("/bin/queue", &[2]);
        services.split(&window(&[(1, 0), (2, 0), (3, 2), (4, 3)]));
        let later = services.split(&window(&[(1, 0), (4, 3)]));
        assert_eq!(Vec::from_iter(later), [("queue".into(), vec![4]), ("shop".into(), vec![1])]);
    }
}
