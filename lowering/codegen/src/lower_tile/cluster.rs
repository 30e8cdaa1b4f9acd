//! `tile.send` and `tile.receive`: split-K within a cluster, through distributed shared memory.
//!
//! An inbox holds each block's slice in turn, and in that each warp's packets.

use super::TileGenerator;
use super::instructions::{self, Barrier};
use super::role::Lowering;
use crate::kernel::{Kernel, Pointer, Val};
use convoy_bundle::PIECE;
use convoy_semantics::ElementType::{I8, I32};
use convoy_tile::{Accumulator, WarpTile};
use itertools::{Itertools, iproduct};

/// The bytes of a warp's accumulators in 8 columns of one fragment.
const PACKET: usize = 32 * PIECE;

/// The packets of a warp's slice, each as its fragment and its first accumulator.
fn packets(slice: WarpTile) -> Vec<(usize, usize)> {
    iproduct!(0..slice.fragments, (0..slice.columns / 2).step_by(4)).collect()
}

impl TileGenerator<'_> {
    fn inbox_barrier<'k>(&self, k: Kernel<'k>) -> Barrier<'k> {
        Barrier(k.shared_memory(I8) + self.memory.inbox.iter().sum::<usize>())
    }

    pub(super) fn set_up_inbox(&self, k: Kernel) {
        let [_, bytes] = self.memory.inbox;
        if bytes == 0 {
            return;
        }
        k.when(k.thread().equals(64), || {
            self.inbox_barrier(k).initialize(1);
            k.draft("nvvm.fence.mbarrier.init").finish();
        });
        instructions::sync_cluster(k);
        // Bytes may be counted before they are expected. Right after the set-up, racecheck would see a race here.
        k.when(k.thread().equals(64), || self.inbox_barrier(k).expect(k.i32(bytes)));
    }
}

impl<'k> Lowering<'_, 'k> {
    /// The blocks of the cluster, and the bytes that each sends to one inbox.
    fn senders(&self) -> [usize; 2] {
        let blocks = self.generator.kernel.grid.cluster.expect("a verified kernel sends in a cluster");
        [blocks, self.generator.memory.inbox[1] / blocks]
    }

    /// Where the thread's first accumulators from the first block go.
    fn place(&self, slice: WarpTile) -> Pointer<'k> {
        let inbox = self.shared + self.generator.memory.inbox[0];
        inbox + self.warp * (packets(slice).len() * PACKET) + self.k.thread() % 32 * PIECE
    }

    pub fn send(&self, accumulator: &Accumulator, slices: usize) {
        let [blocks, bytes] = self.senders();
        let slice = self.warp_tile(&accumulator.slice(accumulator.id, slices));
        let values = self.settled(accumulator);
        let place = self.place(slice) + self.k.block() % blocks * bytes;
        for owner in 0..slices {
            let own = [place, self.generator.inbox_barrier(self.k).0];
            let [place, barrier] = own.map(|own| instructions::address_in_block(own, owner));
            for (index, (fragment, first)) in packets(slice).into_iter().enumerate() {
                let values = &values[fragment][owner * slice.columns / 2 + first..];
                instructions::send(
                    place + index * PACKET,
                    [0, 1, 2, 3].map(|at| values[at].bitcast(I32)),
                    barrier,
                );
            }
        }
    }

    pub fn receive(&self, slice: &Accumulator) -> Vec<Vec<Val<'k>>> {
        let [blocks, bytes] = self.senders();
        let tile = self.warp_tile(slice);
        let place = self.place(tile);
        self.generator.inbox_barrier(self.k).wait(self.k.i32(0));
        let total = |index: usize| {
            let parts = (0..blocks).map(|block| place + (block * bytes + index * PACKET));
            let parts = parts.map(|place| place.cast(slice.element).load_vector(4));
            parts.reduce(|total, part| total + part).expect("a cluster has blocks").each_lane()
        };
        let totals = (0..packets(tile).len()).flat_map(total).collect_vec();
        totals.chunks(tile.columns / 2).map(<[_]>::to_vec).collect()
    }
}
