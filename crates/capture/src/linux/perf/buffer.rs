//! One CPU's buffer, and the events that write to it.

use super::attr::Stream;
use super::attr::{self, open_event};
use super::decode::Decoder;
use super::inbox::SharedInbox;
use super::ring::Ring;
use super::{counted, faults};
use crate::feed::Backlog;
use crate::linux::bpf::Loaded;
use crate::linux::procfs;
use crate::linux::sys::check;
use crate::perf_record::event_kinds::PERF_TYPE_TRACEPOINT;
use crate::{Counter, Options};
use perf_event_open_sys::{bindings::perf_event_attr, ioctls};
use scoville_profile::EventId;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;

/// A short thread has a shallow stack.
const LARGEST_FINE_COPY: u32 = 16 << 10;

pub struct Buffer {
    pub cpu: u32,
    /// Of the clock, with a copy of the stack that suits this buffer.
    pub attr: perf_event_attr,
    pub size: usize,
    /// Of the event that owns the ring. The inbox keeps it open.
    pub fd: RawFd,
    pub inbox: SharedInbox,
    /// When a thread of the program was last allowed on this CPU.
    pub allowed_ns: u64,
    bpf: Option<Arc<Loaded>>,
    events: Vec<OwnedFd>,
}

/// Which threads an event is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Whom {
    /// Those of a program that the calling thread starts.
    Child,
    /// A running thread, and those that it starts.
    Thread(u32),
}

fn run_program(bpf: &Loaded, event: RawFd) -> io::Result<()> {
    // SAFETY: One descriptor is an open perf event and the other a program. The request takes no pointers.
    check(unsafe { ioctls::SET_BPF(event, bpf.program() as u32) }).map(drop)
}

impl Buffer {
    /// `own` is the event on the calling thread that the buffer belongs to.
    pub fn open(cpu: u32, size: usize, [attr, own]: [perf_event_attr; 2], backlog: &Backlog) -> io::Result<Self> {
        /// The registers, and the kernel's call chain.
        const BESIDES_THE_STACK: usize = 1024;
        let ring = Ring::map(open_event(own, 0, Some(cpu))?, size)?;
        let (fd, sample_bytes) = (ring.fd(), attr.sample_stack_user as usize + BESIDES_THE_STACK);
        let inbox = SharedInbox::new(ring, Decoder::new(cpu, attr.sample_period), sample_bytes, backlog.clone());
        let allowed_ns = crate::linux::sys::now_ns();
        Ok(Self { cpu, attr, size, fd, inbox, allowed_ns, bpf: None, events: Vec::new() })
    }

    /// Opens an event that writes here, and is not yet enabled.
    pub fn open_event(&self, attr: perf_event_attr, tid: u32) -> io::Result<OwnedFd> {
        let event = open_event(attr, tid, Some(self.cpu))?;
        // SAFETY: Both descriptors are open perf events, and the request takes no pointers.
        check(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), self.fd) })?;
        Ok(event)
    }

    pub fn note_stream(&mut self, event: &OwnedFd, stream: Stream) -> io::Result<()> {
        let mut id = 0;
        // SAFETY: The descriptor is an open perf event, and the request writes one word.
        check(unsafe { ioctls::ID(event.as_raw_fd(), &mut id) })?;
        self.inbox.lock().decoder.add_event(id, stream);
        Ok(())
    }

    /// Runs the program at every sample with a stack, from the events that are opened after this and from our own.
    pub fn use_bpf(&mut self, bpf: &Arc<Loaded>) -> io::Result<()> {
        const EVERY_PROCESS: u32 = u32::MAX;
        let output = self.open_event(attr::bpf_output(), EVERY_PROCESS)?;
        self.note_stream(&output, Stream::Copies)?;
        bpf.set_output(self.cpu, Some(&output))?;
        run_program(bpf, self.fd)?;
        self.events.push(output);
        self.bpf = Some(bpf.clone());
        Ok(())
    }

    fn start(&mut self, mut attr: perf_event_attr, whom: Whom, stream: Stream) -> io::Result<OwnedFd> {
        attr.set_enable_on_exec((whom == Whom::Child).into());
        let event = self.open_event(attr, if let Whom::Thread(tid) = whom { tid } else { 0 })?;
        if !procfs::has_spare_descriptors(&event) {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        self.note_stream(&event, stream)?;
        let takes_bpf = stream != Stream::Sizes && attr.type_ != PERF_TYPE_TRACEPOINT;
        if let Some(bpf) = self.bpf.as_ref().filter(|_| takes_bpf) {
            run_program(bpf, event.as_raw_fd())?;
        }
        if whom != Whom::Child {
            self.inbox.lock().decoder.expect_twins();
            // SAFETY: The descriptor is an open perf event, and the request takes no pointers.
            check(unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) })?;
        }
        Ok(event)
    }

    pub fn start_on(&mut self, tid: u32, attr: perf_event_attr, stream: Stream) -> io::Result<OwnedFd> {
        self.start(attr, Whom::Thread(tid), stream)
    }

    pub fn start_clock(&mut self, tid: u32) -> io::Result<()> {
        let event = self.start_on(tid, self.attr, Stream::Clock)?;
        self.events.push(event);
        Ok(())
    }

    pub fn start_faults(&mut self, whom: Whom, has_page_sizes: bool) -> io::Result<()> {
        for (stream, attr) in faults::events(self.attr, has_page_sizes) {
            let event = self.start(attr, whom, stream)?;
            self.events.push(event);
        }
        Ok(())
    }

    pub fn start_counter(&mut self, whom: Whom, id: EventId, counter: &Counter, options: Options) -> io::Result<()> {
        let stream = Stream::Counter { id, period: counted::period(counter, options) };
        let event = self.start(counted::event(self.attr, self.cpu, counter, options), whom, stream)?;
        self.events.push(event);
        Ok(())
    }

    pub fn start_fine_clock(&mut self, tid: u32, period_ns: u64) -> io::Result<OwnedFd> {
        let mut attr = attr::only_samples(self.attr);
        (attr.sample_period, attr.sample_stack_user) = (period_ns, attr.sample_stack_user.min(LARGEST_FINE_COPY));
        self.start_on(tid, attr, Stream::Fine { period_ns })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.bpf.as_ref().map(|bpf| bpf.set_output(self.cpu, None)) {
            log::debug!("the BPF program keeps its output on CPU {}: {error}", self.cpu);
        }
    }
}
