//! CRuby: counts the slots of objects, through its events for new and for swept objects.

use crate::call_next;
use crate::channel::{Thread, with_thread};
use crate::heap::account::Account;
use crate::heap::loaded::Binary;
use crate::heap::{blocks, mapping, sizes};
use crate::next::Found;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const RUBY_INTERNAL_EVENT_NEWOBJ: u32 = 0x10_0000;
const RUBY_INTERNAL_EVENT_FREEOBJ: u32 = 0x20_0000;
/// `RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG`
const SAFE_WITH_RAW_ARG: u32 = 5;
/// Before 3.2, every slot has this size.
const FIXED_SLOT_BYTES: usize = 40;
/// From 3.1 a page of slots is a mapping. Before, it is a smaller block from `posix_memalign`.
const MAPPED_PAGE_BYTES: usize = 64 << 10;
const ALLOCATED_PAGE_BYTES: usize = 16 << 10;

static OPTIONS: Found = Found::new();
static ADD_EVENT_HOOK: Found = Found::new();
static OBJECT_OF: Found = Found::new();
static SLOT_SIZE: Found = Found::new();
/// The pages of the latest objects, by a hash.
static RECENT_PAGES: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; _];

type Hook = extern "C" fn(usize, usize);

/// The `ruby` command calls `ruby_options` once the VM is up, and before it loads any script.
pub fn hook(ruby: Binary) -> Option<()> {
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
    super::tell("ruby", true);
    call_next!(OPTIONS, (count: i32, arguments: usize) -> usize, 0)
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
    with_thread(|thread| blocks::discount(thread, object));
}

/// The page was counted as a whole, and from now on its objects are.
fn forget_page(thread: &mut Thread, object: usize) -> Option<()> {
    let page = object - object % ALLOCATED_PAGE_BYTES;
    let recent = &RECENT_PAGES[page / ALLOCATED_PAGE_BYTES % RECENT_PAGES.len()];
    if recent.load(Relaxed) != page {
        recent.store(page, Relaxed);
        if sizes::has_large_block(page) {
            blocks::discount(thread, page);
        } else {
            mapping::forget(Account::get()?, thread, object - object % MAPPED_PAGE_BYTES, MAPPED_PAGE_BYTES);
        }
    }
    Some(())
}
