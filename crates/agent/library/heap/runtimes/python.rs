//! CPython: stands in front of its object allocators, through `PyMem_SetAllocator`.
//!
//! The hooks change no pointer and keep the real allocator's context, so they can be put in at any time.

use crate::call_next;
use crate::heap::blocks::{allocating, releasing, resizing};
use crate::heap::loaded::Binary;
use crate::next::Found;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`. The raw domain is `malloc`.
const DOMAINS: [i32; 2] = [1, 2];

/// `PyMemAllocatorEx`: a context, then malloc, calloc, realloc and free.
type Allocator = [usize; 5];

static GET_ALLOCATOR: Found = Found::new();
static SET_ALLOCATOR: Found = Found::new();
static IS_INITIALIZED: Found = Found::new();
/// The four real functions of each domain, first for the hooks from the start and then for those that were put back.
/// What the latter call may lead to the former.
static REAL: [[Found; 4]; 4] = [const { [const { Found::new() }; _] }; _];
static REAL_ARENA_ALLOC: Found = Found::new();
static REAL_ARENA_FREE: Found = Found::new();
static WERE_PUT_BACK: AtomicBool = AtomicBool::new(false);
static WAS_CALLED: AtomicBool = AtomicBool::new(false);

pub fn hook(python: Binary) -> Option<()> {
    let get_arenas = python.function(c"PyObject_GetArenaAllocator")?;
    let set_arenas = python.function(c"PyObject_SetArenaAllocator")?;
    IS_INITIALIZED.set(Some(python.function(c"Py_IsInitialized")?));
    SET_ALLOCATOR.set(Some(python.function(c"PyMem_SetAllocator")?));
    GET_ALLOCATOR.set(Some(python.function(c"PyMem_GetAllocator")?));
    wrap::<0>();
    wrap::<1>();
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
    let may_be_gone = GET_ALLOCATOR.address() != 0 && !WAS_CALLED.load(Relaxed) && !WERE_PUT_BACK.load(Relaxed);
    let are_gone = may_be_gone
        && call_next!(IS_INITIALIZED, () -> i32, 1) == 0
        && (allocator(0)[1], allocator(1)[1]) != (malloc::<0> as *const () as usize, malloc::<1> as *const () as usize);
    if are_gone && !WERE_PUT_BACK.swap(true, Relaxed) {
        wrap::<2>();
        wrap::<3>();
    }
    are_gone
}

fn allocator(slot: usize) -> Allocator {
    let mut functions: Allocator = [0; _];
    let (domain, allocator) = (DOMAINS[slot % 2], &raw mut functions);
    call_next!(GET_ALLOCATOR, (domain: i32, allocator: *mut Allocator) -> (), ());
    functions
}

fn wrap<const SLOT: usize>() {
    let hooks = [malloc::<SLOT> as *const (), calloc::<SLOT> as _, realloc::<SLOT> as _, free::<SLOT> as _];
    let mut functions = allocator(SLOT);
    for ((function, real), hook) in functions[1..].iter_mut().zip(&REAL[SLOT]).zip(hooks) {
        real.set(Some(core::mem::replace(function, hook as usize)));
    }
    let (domain, allocator) = (DOMAINS[SLOT % 2], &raw mut functions);
    call_next!(SET_ALLOCATOR, (domain: i32, allocator: *mut Allocator) -> (), ());
}

extern "C" fn malloc<const SLOT: usize>(context: usize, size: usize) -> usize {
    if !WAS_CALLED.load(Relaxed) {
        WAS_CALLED.store(true, Relaxed);
    }
    allocating(size, || call_next!(REAL[SLOT][0], (context: usize, size: usize) -> usize, 0))
}

extern "C" fn calloc<const SLOT: usize>(context: usize, count: usize, size: usize) -> usize {
    let allocate = || call_next!(REAL[SLOT][1], (context: usize, count: usize, size: usize) -> usize, 0);
    allocating(count.wrapping_mul(size), allocate)
}

extern "C" fn realloc<const SLOT: usize>(context: usize, old: usize, size: usize) -> usize {
    resizing(old, size, || call_next!(REAL[SLOT][2], (context: usize, old: usize, size: usize) -> usize, 0))
}

extern "C" fn free<const SLOT: usize>(context: usize, block: usize) {
    releasing(block, || call_next!(REAL[SLOT][3], (context: usize, block: usize) -> (), ()));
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
