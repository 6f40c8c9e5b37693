//! The system allocator, with transparent huge pages for large blocks, as in NumPy.
//!
//! At ten million rows, page faults and TLB misses would otherwise take a fifth of the time.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE_SIZE: usize = 2 << 20;

#[global_allocator]
static ALLOCATOR: HugePageAllocator = HugePageAllocator;

struct HugePageAllocator;

/// Requests huge pages for the aligned range inside a new `block`, which may be null. Returns
/// `block`.
#[inline]
fn advise_huge_pages(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE_SIZE && !block.is_null() {
        let padding = block.addr().next_multiple_of(HUGE_PAGE_SIZE) - block.addr();
        let length = (size - padding) / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE;
        // SAFETY: the range is inside the block, and `MADV_HUGEPAGE` never changes its contents.
        unsafe { libc::madvise(block.add(padding).cast(), length, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every call is forwarded to the system allocator, and its result is returned unchanged.
unsafe impl GlobalAlloc for HugePageAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: guaranteed by the caller.
        advise_huge_pages(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: guaranteed by the caller.
        advise_huge_pages(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: guaranteed by the caller.
        advise_huge_pages(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: guaranteed by the caller.
        unsafe { System.dealloc(block, layout) }
    }
}
