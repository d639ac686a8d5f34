//! Finds the processes that the target has started.

use super::sys::Handle;
use rustc_hash::FxHashMap;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes, PROCESS_QUERY_LIMITED_INFORMATION};

const MOST_PROCESSES: usize = 4096;

#[derive(Default)]
pub struct ProcessTree {
    /// Without one, each process is found through its parent, which must live long enough to be seen.
    job: Option<Handle>,
    /// Held open, so that an ended parent's id is not given to a stranger.
    parents: FxHashMap<u32, (Handle, u64)>,
}

impl ProcessTree {
    /// Puts this process in a job, so that its descendants are in it from their first instruction.
    pub fn of_future_children() -> Self {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        // SAFETY: The first call opens a handle, and the second reads `limits` at its true size.
        let job = unsafe {
            Handle::new(CreateJobObjectW(std::ptr::null(), std::ptr::null())).ok().filter(|job| {
                let (place, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
                SetInformationJobObject(job.raw(), JobObjectExtendedLimitInformation, place, size) != 0
                    && AssignProcessToJobObject(job.raw(), GetCurrentProcess()) != 0
            })
        };
        Self { job, ..Self::default() }
    }

    pub fn members(&mut self, root: u32) -> Vec<u32> {
        let mut members = self.job.as_ref().map(in_job).unwrap_or_else(|| self.by_parent(root));
        members.retain(|&pid| pid != std::process::id());
        members
    }

    fn by_parent(&mut self, root: u32) -> Vec<u32> {
        let open = |pid| {
            let handle = Handle::of_process(pid, PROCESS_QUERY_LIMITED_INFORMATION).ok()?;
            handle.times(GetProcessTimes).map(|times| (pid, (handle, times.created)))
        };
        if self.parents.is_empty() {
            self.parents.extend(open(root));
        }
        let blank = PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
        let running = Handle::list(TH32CS_SNAPPROCESS, 0, blank, [Process32FirstW, Process32NextW]);
        for entry in &running {
            if let Some(&(_, parent_created)) = self.parents.get(&entry.th32ParentProcessID)
                && !self.parents.contains_key(&entry.th32ProcessID)
            {
                // An older process had another parent with the same id.
                self.parents.extend(open(entry.th32ProcessID).filter(|(_, (_, created))| *created >= parent_created));
            }
        }
        running.iter().map(|entry| entry.th32ProcessID).filter(|pid| self.parents.contains_key(pid)).collect()
    }
}

fn in_job(job: &Handle) -> Vec<u32> {
    // Two 32-bit counts, then the ids.
    let mut list = vec![0u64; 1 + MOST_PROCESSES];
    let (place, size) = (list.as_mut_ptr().cast(), size_of_val(&list[..]) as u32);
    // SAFETY: The call writes within `list`.
    unsafe { QueryInformationJobObject(job.raw(), JobObjectBasicProcessIdList, place, size, std::ptr::null_mut()) };
    list[1..].iter().take((list[0] >> 32) as usize).map(|&pid| pid as u32).collect()
}
