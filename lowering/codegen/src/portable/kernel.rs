//! The main loop: a block has one tile, and its threads copy some stages ahead of the one that they multiply.

use super::cost;
use super::loader::Loader;
use crate::gemm::{Item, Panel, Side, Store, Tiling, Unit};
use crate::kernel::{Generator, Kernel, Pointer, Val};
use convoy_bundle::{Dispatch, GpuDispatch};
use convoy_semantics::ElementType::I8;
use itertools::{Itertools, izip};

#[derive(Clone, Debug)]
pub struct PortableKernel {
    pub tiling: Tiling,
    pub unit: Unit,
    pub warps: usize,
    pub stages: usize,
}

impl PortableKernel {
    /// A warp's rows and columns, which are as near to a square as can be.
    pub fn warp_tile(&self) -> [usize; 2] {
        let halve = |[rows, columns]: [usize; 2], _| {
            if rows > columns { [rows / 2, columns] } else { [rows, columns / 2] }
        };
        (0..self.warps.ilog2()).fold([self.tiling.rows, self.tiling.columns], halve)
    }

    pub fn store(&self) -> Store<'_> {
        let [rows, columns] = self.warp_tile();
        Store { tiling: &self.tiling, fragments: rows / 16, fragment_pitch: 16, columns }
    }

    pub fn stage_bytes(&self) -> usize {
        Panel::pair(&self.tiling)[1].end()
    }

    /// The stores take over the stages' memory.
    pub fn shared_bytes(&self) -> usize {
        (self.stages * self.stage_bytes()).max(self.warps * self.store().shared_bytes())
    }

    /// The sums of the warp whose first row and column these are.
    fn multiply<'k>(
        &self,
        item: &Item<'k>,
        firsts: [Val<'k>; 2],
        operands: [Pointer<'k>; 2],
    ) -> Vec<Vec<Val<'k>>> {
        let (k, tiling, element) = (item.row.kernel(), &self.tiling, self.tiling.product.element);
        let (loader, steps) = (Loader::new(tiling, item, operands, 32 * self.warps), tiling.steps_of(item));
        let (shared, size, ahead) = (k.shared_memory(I8), self.stage_bytes(), self.stages - 1);
        let load = |step: Val<'k>, offset: Val<'k>| {
            loader.load(shared + offset, step.below(steps));
            k.draft("nvvm.cp.async.commit.group").finish();
        };
        k.for_rolled(k.i32(0), ahead, 1, |step| load(step, step * size));

        let (counts, zero) = (self.warp_tile(), k.constant(element.accumulator(), 0));
        let fragment = |_| (0..counts[1] / 2).map(|_| k.variable(zero)).collect_vec();
        let sums = (0..counts[0] / 16).map(fragment).collect_vec();
        let get = || sums.iter().map(|sums| sums.iter().map(|sum| sum.get()).collect_vec()).collect_vec();
        let [current, free] = [0, ahead * size].map(|offset| k.variable(k.i32(offset)));
        k.for_rolled(k.i32(0), steps, 1, |step| {
            k.draft("nvvm.cp.async.wait.group").attribute("n", k.i32_attribute(ahead - 1)).finish();
            // Past it, all threads' copies for this step have landed, and all warps have read the last one's.
            k.sync_block();
            load(step + ahead, free.get());
            let (offset, panels, mut values) = (current.get(), Panel::pair(tiling), get());
            let side = |side: usize| Side {
                panel: panels[side],
                stage: shared + offset,
                element,
                first: firsts[side],
                count: counts[side],
            };
            self.unit.multiply([0, 1].map(side), tiling.depth, &mut values);
            izip!(sums.iter().flatten(), values.concat()).for_each(|(sum, value)| sum.set(value));
            free.set(offset);
            current.set(offset.equals(ahead * size).select(k.i32(0), offset + size));
        });
        k.wait_for_copies();
        k.sync_block();
        get().into_iter().map(|sums| sums.into_iter().map(|sum| self.unit.settle(sum)).collect()).collect()
    }
}

impl Generator for PortableKernel {
    fn name(&self) -> &'static str {
        "portable"
    }

    fn dispatch(&self) -> Dispatch {
        let (blocks, threads, shared_bytes) = (self.tiling.tiles(), 32 * self.warps, self.shared_bytes());
        Dispatch::Gpu(GpuDispatch { blocks, threads, shared_bytes, ..GpuDispatch::default() })
    }

    fn resident_blocks(&self) -> Option<usize> {
        Some(cost::resident_blocks(self))
    }

    fn build<'k>(&self, k: Kernel<'k>, buffers: &[Pointer<'k>]) {
        let (warp, [rows, columns], store) = (k.thread() / 32, self.warp_tile(), self.store());
        let across = self.tiling.columns / columns;
        let firsts = [warp / across * rows, warp % across * columns];
        self.tiling.for_phases(k.block(), |item| {
            let sums = self.multiply(item, firsts, [buffers[0], buffers[1]]);
            store
                .begin(item, firsts, k.shared_memory(I8) + warp * store.shared_bytes(), &buffers[2..])
                .finish(&sums);
            if self.tiling.product.phases() > 1 {
                k.sync_block();
            }
        });
    }
}
