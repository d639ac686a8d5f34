//! CRuby: counts the slots of objects, through its events for new and for swept objects.

use crate::account::Account;
use crate::call_next;
use crate::heap::{blocks, changes, tracker};
use crate::loaded::Binary;
use crate::next::Found;
use crate::thread::{Thread, with_thread};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const RUBY_INTERNAL_EVENT_NEWOBJ: u32 = 0x10_0000;
const RUBY_INTERNAL_EVENT_FREEOBJ: u32 = 0x20_0000;
/// `RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG`
const SAFE_WITH_RAW_ARG: u32 = 5;
/// Before 3.2, every slot has this size.
const FIXED_SLOT_BYTES: usize = 40;
/// A page of slots is small before 3.2. It is a block from `posix_memalign` before 3.1, and then a mapping.
const SMALL_PAGE_BYTES: usize = 16 << 10;
const LARGE_PAGE_BYTES: usize = 64 << 10;

static IS_HOOKED: AtomicBool = AtomicBool::new(false);
static OPTIONS: Found = Found::new();
static ADD_EVENT_HOOK: Found = Found::new();
static OBJECT_OF: Found = Found::new();
static SLOT_SIZE: Found = Found::new();
/// The pages of the latest objects, by a hash.
static RECENT_PAGES: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; _];

type Hook = extern "C" fn(usize, usize);

/// The `ruby` command calls `ruby_options` once the VM is up, and before it loads any script.
pub fn hook(ruby: Binary) -> Option<()> {
    // From 3.0 to 3.2, any such hook crashes Ruby under Ractors, and may hang it at a stack overflow.
    if ruby.function(c"rb_ractor_stdin").is_some() && ruby.function(c"rb_postponed_job_preregister").is_none() {
        return None;
    }
    ADD_EVENT_HOOK.set(Some(ruby.function(c"rb_add_event_hook2")?));
    OBJECT_OF.set(Some(ruby.function(c"rb_tracearg_object")?));
    SLOT_SIZE.set(ruby.function(c"rb_gc_obj_slot_size"));
    OPTIONS.set(ruby.function(c"ruby_options"));
    ruby.redirect(c"ruby_options", on_options as *const () as usize).then_some(())
}

extern "C" fn on_options(count: i32, arguments: usize) -> usize {
    let (data, flags) = (0, SAFE_WITH_RAW_ARG);
    for (hook, events) in [(on_new as Hook, RUBY_INTERNAL_EVENT_NEWOBJ), (on_free, RUBY_INTERNAL_EVENT_FREEOBJ)] {
        call_next!(ADD_EVENT_HOOK, (hook: Hook, events: u32, data: usize, flags: u32) -> (), ());
    }
    IS_HOOKED.store(true, Relaxed);
    changes::note_objects("ruby", true);
    call_next!(OPTIONS, (count: i32, arguments: usize) -> usize, 0)
}

/// Whether this request is for a page of slots, which are counted one by one.
pub fn is_for_page(alignment: usize, size: usize) -> bool {
    alignment == SMALL_PAGE_BYTES && (alignment - 64..=alignment).contains(&size) && IS_HOOKED.load(Relaxed)
}

extern "C" fn on_new(_: usize, event: usize) {
    let object = call_next!(OBJECT_OF, (event: usize) -> usize, 0);
    let size = call_next!(SLOT_SIZE, (object: usize) -> usize, FIXED_SLOT_BYTES);
    with_thread(|thread| {
        forget_page(thread, object);
        // Compaction moves an object away with no event.
        blocks::discount(thread, object);
        blocks::count(thread, object, size)
    });
}

extern "C" fn on_free(_: usize, event: usize) {
    let object = call_next!(OBJECT_OF, (event: usize) -> usize, 0);
    // An empty page may be given back, and a new one made in its place.
    recent_page(object).store(0, Relaxed);
    with_thread(|thread| blocks::discount(thread, object));
}

fn recent_page(object: usize) -> &'static AtomicUsize {
    &RECENT_PAGES[object / SMALL_PAGE_BYTES % RECENT_PAGES.len()]
}

/// A mapped page was counted as a whole, and from now on its objects are.
fn forget_page(thread: &mut Thread, object: usize) -> Option<()> {
    let (page, recent) = (object - object % SMALL_PAGE_BYTES, recent_page(object));
    if recent.load(Relaxed) != page {
        recent.store(page, Relaxed);
        tracker::forget(Account::get()?, thread, object, LARGE_PAGE_BYTES);
    }
    Some(())
}
