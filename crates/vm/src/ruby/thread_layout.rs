//! Where CRuby keeps its GVL, its mutexes and its threads' names. Unlike `layout.rs`, this changes within a series.
//!
//! The structures are in:
//!
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/vm_core.h> (`rb_thread_t`)
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/ractor_core.h> (`rb_ractor_t`)
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/thread_pthread.h> (`rb_thread_sched`, `rb_native_thread`)
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/thread_sync.c> (`rb_mutex_t`)

/// glibc's `sizeof(pthread_mutex_t)`. Mutexes are all that moves these offsets between x86-64 and arm64.
const MUTEX: u64 = if cfg!(target_arch = "aarch64") { 48 } else { 40 };
/// glibc's `sizeof(jmp_buf)`.
pub const JMP_BUF: u64 = if cfg!(target_arch = "aarch64") { 312 } else { 200 };
/// The buffer of `__builtin_setjmp`, which never writes its last word.
pub const BUILTIN_JMP_BUF: u64 = 40;

/// `rb_thread_t.ractor`. 2.7 has `vm` there, and one GVL in it.
pub const THREAD_RACTOR: u64 = 24;
/// `rb_thread_t.nt`
pub const THREAD_NT: u64 = 40;

/// Where a thread's `pthread_t` is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThreadId {
    InThread(u64),
    InNativeThread(u64),
}

/// Where `rb_thread_t.name` is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    At(u64),
    /// It follows `root_jmpbuf`, which is at this offset and whose size `configure` chose.
    AfterJmpBuf(u64),
}

/// What an `rb_mutex_t` begins with. Its first word is 0 while it is free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MutexOwner {
    Thread,
    Fiber,
    /// The serial number of a fiber, and then its thread.
    SerialAndThread,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThreadLayout {
    pub(super) thread_id: ThreadId,
    pub(super) name: Name,
    /// The node in `rb_thread_t` that links it into the queue of waiters.
    pub(super) queue_node: u64,
    /// `rb_thread_t.unblock.func`, where that node also serves `ubf_list`.
    pub(super) unblock_func: Option<u64>,
    /// In the Ractor: `gvl.owner`, later `sched.running`.
    pub(super) holder: u64,
    /// In the Ractor: `gvl.waitq`, later `sched.readyq`.
    pub(super) queue: u64,
    /// In the Ractor: its main thread, which lies past the GVL.
    pub(super) main_thread: u64,
    /// `rb_thread_t.locking_mutex`. `keeping_mutexes` follows it.
    pub(super) locking_mutex: u64,
    pub(super) mutex_owner: MutexOwner,
}

const V2_7: ThreadLayout = ThreadLayout {
    thread_id: ThreadId::InThread(72),
    name: Name::AfterJmpBuf(280 + MUTEX),
    queue_node: 88,
    unblock_func: Some(192 + MUTEX),
    holder: 8,
    queue: 16 + MUTEX,
    main_thread: 152 + MUTEX,
    locking_mutex: 208 + MUTEX,
    mutex_owner: MutexOwner::Thread,
};

const V3_1: ThreadLayout = ThreadLayout {
    thread_id: ThreadId::InThread(80),
    name: Name::At(312 + MUTEX),
    queue_node: 104,
    unblock_func: Some(208 + MUTEX),
    holder: 296 + MUTEX,
    queue: 304 + 2 * MUTEX,
    main_thread: 448 + 2 * MUTEX,
    locking_mutex: 224 + MUTEX,
    mutex_owner: MutexOwner::Fiber,
};

const V3_2: ThreadLayout = ThreadLayout {
    thread_id: ThreadId::InNativeThread(8),
    name: Name::At(264 + MUTEX),
    queue_node: 56,
    unblock_func: Some(160 + MUTEX),
    locking_mutex: 176 + MUTEX,
    ..V3_1
};

const V3_3: ThreadLayout = ThreadLayout {
    thread_id: ThreadId::InNativeThread(16),
    name: Name::At(392 + MUTEX),
    queue_node: 72,
    unblock_func: None,
    holder: 248 + 2 * MUTEX,
    queue: 264 + 2 * MUTEX,
    main_thread: 312 + 2 * MUTEX,
    locking_mutex: 304 + MUTEX,
    mutex_owner: MutexOwner::Fiber,
};

const V3_4: ThreadLayout = ThreadLayout { name: Name::At(408 + MUTEX), ..V3_3 };

const V4_0: ThreadLayout = ThreadLayout {
    holder: 176 + 2 * MUTEX,
    queue: 192 + 2 * MUTEX,
    main_thread: 240 + 2 * MUTEX,
    locking_mutex: 312 + MUTEX,
    mutex_owner: MutexOwner::SerialAndThread,
    ..V3_4
};

const V4_0_6: ThreadLayout = ThreadLayout {
    name: Name::At(416 + MUTEX),
    queue: 200 + 2 * MUTEX,
    main_thread: 248 + 2 * MUTEX,
    locking_mutex: 320 + MUTEX,
    ..V4_0
};

impl ThreadLayout {
    /// `version` is the text of `ruby_version`.
    pub fn of(version: &str) -> Option<Self> {
        let (series, patch) = version.rsplit_once('.')?;
        match series {
            "2.7" => Some(V2_7),
            "3.1" => Some(V3_1),
            "3.2" => Some(V3_2),
            "3.3" => Some(V3_3),
            "3.4" => Some(V3_4),
            "4.0" if patch.parse::<u32>().ok()? < 6 => Some(V4_0),
            "4.0" => Some(V4_0_6),
            _ => None,
        }
    }
}
