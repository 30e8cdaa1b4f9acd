//! Deciding how each launch uses the L2 cache.

use super::{Plan, Slot};
use crate::kernel::{Caching, Generator};
use convoy_bundle::{GpuDispatch, PIECE};
use itertools::chain;

/// A kernel that goes through a tensor of this many bytes leaves only the end of it in the cache.
const STREAMED: usize = 30 << 20;
/// A kernel with more constants than this, such as a batch of maps, prefetches only the first.
const MOST_PREFETCHED: usize = 12;

impl<'c> Plan<'_, 'c> {
    /// That of the next launch. Kernels that stream large tensors go through them in opposite directions, where they can.
    pub(super) fn caching(
        &self,
        generator: &dyn Generator,
        dispatch: &GpuDispatch,
        operands: &[Slot<'c>],
        results: &[Slot<'c>],
    ) -> Caching {
        let is_streamed = |slot: &Slot| slot.ty.bytes() >= STREAMED;
        let has_free_order = dispatch.blocks_per_multiprocessor.is_none() && generator.cluster().is_none();
        let was_reversed = &self.kernels.was_reversed;
        let is_reversed = has_free_order && operands.iter().any(is_streamed) && !was_reversed.get();
        if chain(operands, results).any(is_streamed) {
            was_reversed.set(is_reversed);
        }
        let prefetched = operands.iter().enumerate().filter_map(|(position, slot)| {
            let is_whole = slot.is_constant() && slot.view().is_none() && slot.ty.bytes() >= PIECE;
            (is_whole && dispatch.dependent).then(|| (position, slot.ty.bytes()))
        });
        Caching { prefetched: prefetched.take(MOST_PREFETCHED).collect(), is_reversed }
    }
}
