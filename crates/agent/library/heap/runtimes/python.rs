//! CPython: stands in front of its object allocators, through `PyMem_SetAllocator`.
//!
//! The hooks change no pointer and keep the real allocator's context, so they can be put in at any time.

use crate::call_next;
use crate::heap::blocks::{allocating, releasing, resizing};
use crate::loaded::Binary;
use crate::next::Found;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`. The raw domain is `malloc`.
const DOMAINS: [i32; 2] = [1, 2];

/// `PyMemAllocatorEx`: a context, then malloc, calloc, realloc and free.
type Allocator = [usize; 5];

static GET_ALLOCATOR: Found = Found::new();
static SET_ALLOCATOR: Found = Found::new();
static GET_ARENAS: Found = Found::new();
static SET_ARENAS: Found = Found::new();
static IS_INITIALIZED: Found = Found::new();
/// The four real functions of each domain, first for the hooks from the start and then for those that were put back.
/// What the latter call may lead to the former.
static REAL: [[Found; 4]; 4] = [const { [const { Found::new() }; _] }; _];
static REAL_ARENA_ALLOC: Found = Found::new();
static REAL_ARENA_FREE: Found = Found::new();
static WERE_PUT_BACK: AtomicBool = AtomicBool::new(false);
static WAS_CALLED: AtomicBool = AtomicBool::new(false);

pub fn hook(python: Binary) -> Option<()> {
    GET_ARENAS.set(Some(python.function(c"PyObject_GetArenaAllocator")?));
    SET_ARENAS.set(Some(python.function(c"PyObject_SetArenaAllocator")?));
    IS_INITIALIZED.set(Some(python.function(c"Py_IsInitialized")?));
    SET_ALLOCATOR.set(Some(python.function(c"PyMem_SetAllocator")?));
    GET_ALLOCATOR.set(Some(python.function(c"PyMem_GetAllocator")?));
    if !is_still_wrapped(0) {
        wrap::<0>();
    }
    if !is_still_wrapped(1) {
        wrap::<1>();
    }
    // Where another hook has been put in front of ours, that must not become what ours calls.
    if REAL_ARENA_ALLOC.address() == 0 || arenas()[1] == REAL_ARENA_ALLOC.address() {
        let [context, alloc, free] = arenas();
        REAL_ARENA_ALLOC.set(Some(alloc));
        REAL_ARENA_FREE.set(Some(free));
        set_arenas([context, arena_alloc as *const () as usize, arena_free as *const () as usize]);
    }
    Some(())
}

/// A hook that another has been put in front of, as `tracemalloc` does, stays.
pub fn unhook() {
    for (slot, hook) in [malloc::<0> as *const (), malloc::<1> as _].into_iter().enumerate() {
        let [context, first, ..] = allocator(slot);
        if first == hook as usize {
            let [malloc, calloc, realloc, free] = REAL[slot].each_ref().map(Found::address);
            set_allocator(slot, [context, malloc, calloc, realloc, free]);
        }
    }
    let [context, alloc, _] = arenas();
    if alloc == arena_alloc as *const () as usize {
        set_arenas([context, REAL_ARENA_ALLOC.address(), REAL_ARENA_FREE.address()]);
    }
}

/// Whether the hooks of an earlier recording stand behind some other's.
fn is_still_wrapped(slot: usize) -> bool {
    if REAL[slot][0].address() == 0 {
        return false;
    }
    let [context, malloc, _, _, free] = allocator(slot);
    WAS_CALLED.store(false, Relaxed);
    // SAFETY: These are the domain's own functions, and the caller holds the interpreter's lock.
    unsafe {
        let [malloc, free] =
            [malloc, free].map(|at| core::mem::transmute::<usize, extern "C" fn(usize, usize) -> usize>(at));
        free(context, malloc(context, 1));
    }
    WAS_CALLED.swap(true, Relaxed)
}

/// `PyObjectArenaAllocator`: a context, alloc and free.
fn arenas() -> [usize; 3] {
    let mut functions = [0; 3];
    let allocator = &raw mut functions;
    call_next!(GET_ARENAS, (allocator: *mut [usize; 3]) -> (), ());
    functions
}

fn set_arenas(mut functions: [usize; 3]) {
    let allocator = &raw mut functions;
    call_next!(SET_ARENAS, (allocator: *mut [usize; 3]) -> (), ());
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
    set_allocator(SLOT, functions);
}

fn set_allocator(slot: usize, mut functions: Allocator) {
    let (domain, allocator) = (DOMAINS[slot % 2], &raw mut functions);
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
        return crate::thread::with_thread(|_| allocate()).unwrap_or_else(allocate);
    }
    allocating(size, allocate)
}

extern "C" fn arena_free(context: usize, block: usize, size: usize) {
    let release = || call_next!(REAL_ARENA_FREE, (context: usize, block: usize, size: usize) -> (), ());
    releasing(block, release);
}
