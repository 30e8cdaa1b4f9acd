//! `tile.keep` and `tile.publish`: an epilogue's values as the A of a later `wgmma`.
//!
//! Threads write shared memory through the generic proxy, and `wgmma` reads it through the async proxy. So each writer
//! fences the proxies, and then waits at a barrier for the warpgroup's others.

use super::instructions;
use super::role::Lowering;
use super::store::{Piece, Store};
use crate::kernel::Val;
use convoy_bundle::PIECE;
use convoy_semantics::ElementType::I32;
use convoy_tile::{Accumulator, Rows};

/// The first of the named barriers that warpgroups have to themselves. Turns and totals take those below it.
const FIRST_BARRIER: usize = 8;

/// Where TMA would put the byte at this offset among lines of so many bytes: the bits from 7 up flip those that count
/// a line's pieces.
pub(super) fn swizzled(offset: Val, line: usize) -> Val {
    offset ^ ((offset >> 3) & (line - PIECE))
}

impl<'a, 'k> Lowering<'a, 'k> {
    fn sync_warpgroup(&self) {
        instructions::wait_at(self.warp / 4 + FIRST_BARRIER, 128);
    }

    pub fn keep(&self, accumulator: &Accumulator, store: &Store<'a, 'k>, to: &Rows) {
        let line = self.generator.kernel.buffers[to.buffer].row_bytes();
        let tile = self.warp_tile(accumulator);
        let first_row = self.indices.value(&to.first) + self.corner(tile)[0];
        // This is a multiple of 8 rows into the buffer, where the swizzle starts over.
        let start = self.current(to.buffer) + first_row * line;
        let values = self.settled(accumulator);
        // A warp knows only that its own share of the last `wgmma` has ended.
        self.sync_warpgroup();
        store.finish_with(&values, &|Piece { fragment, row, strip, byte, data }| {
            // A strip starts where a line does.
            let chunks = |bytes: usize| bytes / line * accumulator.shape[0];
            let fixed = (chunks(strip) + fragment * tile.fragment_pitch) * line;
            let offset = (byte / line * accumulator.shape[0] + row) * line + byte % line;
            (start + swizzled(offset, line) + fixed).cast(I32).store(data);
        });
    }

    pub fn publish(&self) {
        instructions::fence_async_proxy(self.k);
        self.sync_warpgroup();
    }
}
