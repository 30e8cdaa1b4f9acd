//! What a launch does to find its operands in the L2 cache. None of it changes a result.

use super::{Kernel, Pointer, Space};
use convoy_bundle::{GpuDispatch, PIECE};
use convoy_semantics::ElementType::{I1, I8, I64};

/// The blocks that share the prefetching of a constant. All of them start at once, even in a persistent grid.
const PREFETCHERS: usize = 128;
/// The bytes of a constant that one block asks for.
const SHARE: std::ops::RangeInclusive<usize> = 1024..=48 << 10;

/// How a kernel's code is adapted to its launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Caching {
    /// Constants that are fetched into the cache while the kernel ahead still runs: each one's position and bytes.
    pub prefetched: Vec<(usize, usize)>,
    /// The blocks are numbered from the last, so that the first to run read what the kernel ahead touched last.
    pub is_reversed: bool,
}

impl Kernel<'_> {
    /// Asks for this block's share of each constant, and does not wait for it.
    pub(super) fn prefetch_constants(self, dispatch: &GpuDispatch) {
        let prefetched = &self.0.caching.prefetched;
        if prefetched.is_empty() {
            return;
        }
        let block = self.special_register("ctaid.x");
        let blocks = dispatch.blocks.clamp(1, PREFETCHERS);
        self.when(self.thread().equals(0) & block.below(blocks), || {
            for &(position, bytes) in prefetched {
                let share = bytes.div_ceil(blocks).clamp(*SHARE.start(), *SHARE.end()).next_multiple_of(128);
                let end = (bytes / PIECE * PIECE).min(share * blocks);
                let address = self.0.parameters[dispatch.tensor_maps.len() + position];
                let first = block * share;
                self.when(first.below(end), || {
                    let start = Pointer::new(self, address, Space::Global, I8) + first;
                    let length = (self.i32(end) - first).min(share);
                    let no_policy = [I64, I1].map(|element| self.constant(element, 0).raw());
                    let operands = [&[start.raw(), length.raw()], &no_policy[..]].concat();
                    self.intrinsic("llvm.nvvm.cp.async.bulk.prefetch.L2", &operands, &[]);
                });
            }
        });
    }
}
