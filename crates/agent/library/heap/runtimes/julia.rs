//! Julia: takes the call that its allocator makes to its own allocation profiler.
//!
//! That profiler would draw from the C library's `rand`, which the program may use, and would keep every record in the
//! program's memory. So its entry is made to jump here. It still runs if the program starts it.

use crate::exports::Symbol;
use crate::heap::{blocks, sizes};
use crate::loaded::{Binary, patch};
use crate::shared::file::{File, Stat};
use crate::thread::with_thread;
use core::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering::Relaxed};

const NAMES: [&[u8]; 3] = [b"_maybe_record_alloc_to_profile\0", b"g_alloc_profile_enabled\0", b"g_alloc_profile\0"];
/// The instructions of [`original`], which the jump replaces.
const PROLOGUE: [u8; 12] = [0x55, 0x48, 0x89, 0xe5, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x41, 0x54];
/// A larger object comes from `malloc`, and has been counted there.
const LARGEST_POOLED: usize = 2032;

static AFTER_PROLOGUE: AtomicUsize = AtomicUsize::new(0);
/// The addresses of the flag that turns the call on, and of the rate at which Julia's profiler samples.
static IS_ENABLED: AtomicUsize = AtomicUsize::new(0);
static SAMPLE_RATE: AtomicUsize = AtomicUsize::new(0);

/// It fails while the program's own `Profile.Allocs` runs, since a thread may then be at the entry.
pub fn hook() -> Option<()> {
    let is_runtime = |binary: Binary| {
        let name = binary.path().to_bytes().rsplit(|&byte| byte == b'/').next();
        name.is_some_and(|name| name.starts_with(b"libjulia-internal"))
    };
    let julia = Binary::find(is_runtime)?;
    let values = File::open(julia.path(), false)?.with_bytes(Stat::of(julia.path())?.size, local_symbols)??;
    let [entry, is_enabled, sample_rate] = values.map(|value| julia.bias.wrapping_add(value));
    let are_mapped = [entry, entry + PROLOGUE.len(), is_enabled, sample_rate].iter().all(|&place| julia.holds(place));
    // SAFETY: Those bytes are mapped.
    let (prologue, flag) =
        are_mapped.then(|| unsafe { (*(entry as *const [u8; PROLOGUE.len()]), *(is_enabled as *const i32)) })?;
    // `movabs rax, on_object; jmp rax`
    let mut jump = [0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0];
    jump[2..10].copy_from_slice(&(on_object as *const () as usize).to_le_bytes());
    if flag != 0 || ![PROLOGUE, jump].contains(&prologue) {
        return None;
    }
    AFTER_PROLOGUE.store(entry + PROLOGUE.len(), Relaxed);
    SAMPLE_RATE.store(sample_rate, Relaxed);
    // A rate that is left from an earlier use of Julia's profiler would start that again.
    if !patch(sample_rate, &0f64.to_le_bytes()) || !patch(entry, &jump) || !patch(is_enabled, &1i32.to_le_bytes()) {
        return None;
    }
    IS_ENABLED.store(is_enabled, Relaxed);
    Some(())
}

/// The jump stays, since a thread may be in the middle of it. Only Julia's own profiler leads there from now on.
pub fn unhook() {
    let is_enabled = IS_ENABLED.swap(0, Relaxed);
    if is_enabled != 0 && !is_profiling() {
        patch(is_enabled, &0i32.to_le_bytes());
    }
}

/// Whether the program has started Julia's own profiler.
fn is_profiling() -> bool {
    // SAFETY: Once the hook is in, it is the address of a `double` in a library that is never unloaded.
    unsafe { &*(SAMPLE_RATE.load(Relaxed) as *const AtomicU64) }.load(Relaxed) != 0
}

/// `Profile.Allocs.stop` clears the flag.
pub fn was_switched_off() -> bool {
    // SAFETY: It is null, or the address of an `int` in a library that is never unloaded.
    unsafe { (IS_ENABLED.load(Relaxed) as *const AtomicI32).as_ref() }.is_some_and(|flag| flag.load(Relaxed) == 0)
}

/// The values of [`NAMES`], from the file's `.symtab`.
fn local_symbols(elf: &[u8]) -> Option<[usize; NAMES.len()]> {
    const SHT_SYMTAB: u32 = 2;
    let word = |bytes: &[u8], offset: usize| Some(usize::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
    let (e_shoff, e_shnum) = (word(elf, 40)?, word(elf, 60)? as u16);
    let sections = elf.get(e_shoff..)?.as_chunks::<64>().0.get(..e_shnum.into())?;
    let contents = |section: &[u8]| elf.get(word(section, 24)?..)?.get(..word(section, 32)?);
    let table = sections.iter().find(|section| word(*section, 4).is_some_and(|kind| kind as u32 == SHT_SYMTAB))?;
    let strings = contents(sections.get(word(table, 40)? as u32 as usize)?)?;
    let mut values = [0; NAMES.len()];
    for entry in contents(table)?.as_chunks::<{ size_of::<Symbol>() }>().0 {
        // SAFETY: Any bytes of that length are a symbol.
        let symbol = unsafe { entry.as_ptr().cast::<Symbol>().read_unaligned() };
        let name = strings.get(symbol.name as usize..)?;
        if let Some(index) = NAMES.iter().position(|wanted| name.starts_with(wanted)) {
            values[index] = symbol.value;
        }
    }
    Some(values).filter(|values| !values.contains(&0))
}

extern "C" fn on_object(object: usize, size: usize, datatype: usize) {
    if size <= LARGEST_POOLED && !sizes::has_small_block(object) {
        with_thread(|thread| blocks::count_transient(thread, object, size as u64));
    }
    if is_profiling() {
        original(object, size, datatype);
    }
}

#[unsafe(naked)]
extern "C" fn original(object: usize, size: usize, datatype: usize) {
    core::arch::naked_asm!(
        "push rbp", "mov rbp, rsp", "push r15", "push r14", "push r13", "push r12", "jmp [rip + {}]",
        sym AFTER_PROLOGUE
    );
}
