//! Aligned host memory that kernels write through its address.

use crate::processor::OutOfMemory;
use anyhow::{Context, Result, ensure};
use convoy_bundle::ALIGNMENT;
use convoy_semantics::memory::could_hold;
use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// An allocation that starts at a multiple of [`ALIGNMENT`].
pub struct HostMemory {
    allocation: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its bytes, as a `Vec` does.
unsafe impl Send for HostMemory {}
// SAFETY: as above. Whoever lets a kernel write to it holds it exclusively.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    /// Allocates zeros, or fails without aborting.
    pub fn new(bytes: usize) -> Result<Self> {
        let refusal = || OutOfMemory { bytes, place: "the host" };
        ensure!(could_hold(bytes), refusal());
        // Aligned by hand, because the allocator hands out untouched zero pages only at its own alignment.
        let layout = Layout::array::<u8>(bytes.saturating_add(ALIGNMENT)).ok().with_context(refusal)?;
        // SAFETY: the layout is not empty.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).with_context(refusal)?;
        Ok(Self { allocation, layout })
    }

    /// Where it starts.
    pub fn address(&self) -> u64 {
        self.allocation.as_ptr().expose_provenance().next_multiple_of(ALIGNMENT) as u64
    }

    /// Its contents.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is initialized and lies within the allocation.
        unsafe { std::slice::from_raw_parts(self.address() as *const u8, self.layout.size() - ALIGNMENT) }
    }

    /// Its contents, to change.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.address() as *mut u8, self.layout.size() - ALIGNMENT) }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}
