//! CPython: stands in front of its object allocators, through `PyMem_SetAllocator`.
//!
//! The hooks change no pointer and keep the real allocator's context, so they can be put in at any time.

use crate::call_next;
use crate::heap::blocks::{allocating, releasing, resizing};
use crate::heap::loaded::Binary;
use crate::next::Found;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`. The raw domain is `malloc`.
const MEM: usize = 1;
const OBJ: usize = 2;

/// `PyMemAllocatorEx`: a context, then malloc, calloc, realloc and free.
type Allocator = [usize; 5];

static GET_ALLOCATOR: Found = Found::new();
static SET_ALLOCATOR: Found = Found::new();
static IS_INITIALIZED: Found = Found::new();
/// By domain, the four real functions.
static REAL: [[Found; 4]; 3] = [const { [const { Found::new() }; _] }; _];
static REAL_ARENA_ALLOC: Found = Found::new();
static REAL_ARENA_FREE: Found = Found::new();
static WAS_CALLED: AtomicBool = AtomicBool::new(false);

pub fn hook(python: Binary) -> Option<()> {
    let get_arenas = python.function(c"PyObject_GetArenaAllocator")?;
    let set_arenas = python.function(c"PyObject_SetArenaAllocator")?;
    IS_INITIALIZED.set(Some(python.function(c"Py_IsInitialized")?));
    SET_ALLOCATOR.set(Some(python.function(c"PyMem_SetAllocator")?));
    GET_ALLOCATOR.set(Some(python.function(c"PyMem_GetAllocator")?));
    wrap_domains();
    // `PyObjectArenaAllocator`: a context, alloc and free.
    let mut arenas = [0usize; 3];
    // SAFETY: Both functions take a pointer to that structure, and may be called before the interpreter starts.
    unsafe {
        let [get, set] = [get_arenas, set_arenas]
            .map(|address| core::mem::transmute::<usize, extern "C" fn(&mut [usize; 3])>(address));
        get(&mut arenas);
        REAL_ARENA_ALLOC.set(Some(arenas[1]));
        REAL_ARENA_FREE.set(Some(arenas[2]));
        set(&mut [arenas[0], arena_alloc as *const () as usize, arena_free as *const () as usize]);
    }
    Some(())
}

/// `PYTHONMALLOC` and `-X dev` replace the allocators at start-up. The first arena is asked for right after that.
/// Returns whether this call has put the hooks back, so that the next mapping is that arena.
pub fn takes_next_mapping() -> bool {
    // Hooks that have been called may stand behind others, such as those of `tracemalloc`.
    GET_ALLOCATOR.address() != 0
        && !WAS_CALLED.load(Relaxed)
        && call_next!(IS_INITIALIZED, () -> i32, 1) == 0
        && wrap_domains()
}

fn wrap_domains() -> bool {
    wrap::<MEM>() | wrap::<OBJ>()
}

/// False if the hooks are there already.
fn wrap<const DOMAIN: usize>() -> bool {
    let hooks = [malloc::<DOMAIN> as *const (), calloc::<DOMAIN> as _, realloc::<DOMAIN> as _, free::<DOMAIN> as _];
    let mut functions: Allocator = [0; _];
    let (domain, allocator) = (DOMAIN as i32, &raw mut functions);
    call_next!(GET_ALLOCATOR, (domain: i32, allocator: *mut Allocator) -> (), ());
    if functions[1] == hooks[0] as usize {
        return false;
    }
    for ((function, real), hook) in functions[1..].iter_mut().zip(&REAL[DOMAIN]).zip(hooks) {
        real.set(Some(core::mem::replace(function, hook as usize)));
    }
    let allocator = &raw mut functions;
    call_next!(SET_ALLOCATOR, (domain: i32, allocator: *mut Allocator) -> (), ());
    true
}

extern "C" fn malloc<const DOMAIN: usize>(context: usize, size: usize) -> usize {
    if !WAS_CALLED.load(Relaxed) {
        WAS_CALLED.store(true, Relaxed);
    }
    allocating(size, || call_next!(REAL[DOMAIN][0], (context: usize, size: usize) -> usize, 0))
}

extern "C" fn calloc<const DOMAIN: usize>(context: usize, count: usize, size: usize) -> usize {
    let allocate = || call_next!(REAL[DOMAIN][1], (context: usize, count: usize, size: usize) -> usize, 0);
    allocating(count.wrapping_mul(size), allocate)
}

extern "C" fn realloc<const DOMAIN: usize>(context: usize, old: usize, size: usize) -> usize {
    resizing(old, size, || call_next!(REAL[DOMAIN][2], (context: usize, old: usize, size: usize) -> usize, 0))
}

extern "C" fn free<const DOMAIN: usize>(context: usize, block: usize) {
    releasing(block, || call_next!(REAL[DOMAIN][3], (context: usize, block: usize) -> (), ()));
}

/// An arena for objects is asked for inside the hooks above, and is not counted. What else comes here is room for
/// frames, which a deep call may take and give back again and again. As blocks, few of these cost a stack.
extern "C" fn arena_alloc(context: usize, size: usize) -> usize {
    let allocate = || call_next!(REAL_ARENA_ALLOC, (context: usize, size: usize) -> usize, 0);
    if takes_next_mapping() {
        return crate::channel::with_thread(|_| allocate()).unwrap_or_else(allocate);
    }
    allocating(size, allocate)
}

extern "C" fn arena_free(context: usize, block: usize, size: usize) {
    let release = || call_next!(REAL_ARENA_FREE, (context: usize, block: usize, size: usize) -> (), ());
    releasing(block, release);
}
