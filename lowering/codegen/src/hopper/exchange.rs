//! Adding the parts of a reduction within a cluster, which saves the kernel that would add them.
//!
//! Each block has one part of the cluster's tile. The tile's columns are dealt out in slices to the first blocks, and
//! all blocks send their sums of a slice to the shared memory of its owner. That adds them in the order of the parts.

use super::instructions::{self as gpu, Barrier};
use crate::gemm::{PIECE, Product, Store};
use crate::kernel::{Pointer, Val};
use anyhow::{Result, ensure};
use convoy_semantics::ElementType::I32;
use itertools::{Itertools, iproduct};

/// The most blocks that a cluster can have on every GPU.
pub const LARGEST_CLUSTER: usize = 8;

/// The bytes of a warp's sums in 8 columns of one fragment.
const PACKET: usize = 32 * PIECE;

/// The way of a tile's sums to their owners.
#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    /// How an owner's warps finish its slice.
    pub store: Store<'a>,
    warps: usize,
}

/// The clusters of this size that run at once. Each lies within one of an H100's eight groups of multiprocessors,
/// whose sizes differ from card to card: most have 16 or 18, but one may have far fewer.
pub fn resident_clusters(blocks: usize) -> usize {
    7 * (16 / blocks) + 8 / blocks
}

/// Refuses a product that a cluster cannot take.
pub fn validate(product: &Product) -> Result<()> {
    let parts = product.parts;
    ensure!(
        (2..=LARGEST_CLUSTER).contains(&parts),
        "a cluster takes 2 to {LARGEST_CLUSTER} parts, not {parts}"
    );
    ensure!(product.phases() == 1, "a cluster takes a strided input gradient only with merge");
    Ok(())
}

impl<'a> Exchange<'a> {
    /// For warps that would otherwise finish the tile by `whole`. It has as many slices as it can.
    pub fn new(whole: Store<'a>, warps: usize) -> Self {
        let counts =
            (1..=whole.tiling.product.parts).rev().filter(|&count| whole.columns.is_multiple_of(count));
        let mut slices = counts.map(|count| Store { columns: whole.columns / count, ..whole });
        Self { store: slices.find(|slice| slice.validate().is_ok()).unwrap_or(whole), warps }
    }

    /// The blocks that own a slice.
    pub fn owners(&self) -> usize {
        self.store.tiling.columns / self.store.columns
    }

    /// The bytes that an owner receives.
    pub fn bytes(&self) -> usize {
        self.store.tiling.product.parts * self.part_bytes()
    }

    fn part_bytes(&self) -> usize {
        self.warps * self.packets().count() * PACKET
    }

    /// The packets that a warp sends to one owner, each as its fragment and its first sum in the slice.
    fn packets(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        iproduct!(0..self.store.fragments, (0..self.store.columns / 2).step_by(4))
    }

    /// Where a thread's first sums of the first part go.
    fn place<'k>(&self, inbox: Pointer<'k>, warp: Val<'k>) -> Pointer<'k> {
        inbox + warp * (self.packets().count() * PACKET) + warp.kernel().thread() % 32 * PIECE
    }

    /// Sends a warp's sums of this part to their owners, whose barriers count them.
    pub fn send<'k>(
        &self,
        (inbox, barrier): (Pointer<'k>, Barrier<'k>),
        [part, warp]: [Val<'k>; 2],
        sums: &[Vec<Val<'k>>],
    ) {
        let place = self.place(inbox, warp) + part * self.part_bytes();
        for owner in 0..self.owners() {
            let [place, barrier] = [place, barrier.0].map(|own| gpu::address_in_block(own, owner));
            for (index, (fragment, first)) in self.packets().enumerate() {
                let sums = &sums[fragment][owner * self.store.columns / 2 + first..];
                gpu::send(place + index * PACKET, [0, 1, 2, 3].map(|at| sums[at].bitcast(I32)), barrier);
            }
        }
    }

    /// Waits for all parts of the block's slice, and gives a warp's totals.
    pub fn receive<'k>(
        &self,
        (inbox, barrier): (Pointer<'k>, Barrier<'k>),
        warp: Val<'k>,
    ) -> Vec<Vec<Val<'k>>> {
        let (product, place) = (&self.store.tiling.product, self.place(inbox, warp));
        barrier.wait(warp.like(0));
        let total = |index: usize| {
            let parts = (0..product.parts).map(|part| place + (part * self.part_bytes() + index * PACKET));
            let sums = parts.map(|place| place.cast(product.element.accumulator()).load_vector(4));
            sums.reduce(|total, sums| total + sums).expect("a cluster has parts").each_lane()
        };
        let totals = (0..self.packets().count()).flat_map(total).collect_vec();
        totals.chunks(self.store.columns / 2).map(<[_]>::to_vec).collect()
    }
}
