//! The main loop: one thread keeps a ring of stages full, and warpgroups multiply what is in it.
//!
//! The grid is persistent. The warpgroups either share each tile's rows, or take whole tiles in turns, so that one's
//! epilogue hides behind another's multiplications.

use super::instructions::{self as gpu, Barrier};
use super::loader::Loader;
use crate::gemm::{Item, Store, Tiling};
use crate::kernel::{Generator, Kernel, Pointer, Val, Variable};
use convoy_bundle::{Dispatch, GpuDispatch};
use convoy_semantics::ElementType::I8;
use itertools::Itertools;

/// The shared memory that a block may have.
const SHARED_BYTES: usize = 227 << 10;

#[derive(Clone, Debug)]
pub struct HopperKernel {
    pub tiling: Tiling,
    pub warpgroups: usize,
    pub alternate: bool,
    pub stages: usize,
}

impl HopperKernel {
    /// The warpgroups that share a tile.
    pub fn team(&self) -> usize {
        if self.alternate { 1 } else { self.warpgroups }
    }

    pub fn store(&self) -> Store<'_> {
        let (tiling, fragments) = (&self.tiling, self.tiling.rows / self.team() / 64);
        Store { tiling, fragments, fragment_pitch: 64, columns: tiling.columns }
    }

    /// A swizzle repeats every 1,024 bytes at most, and a stage starts where it does.
    fn stage_bytes(&self) -> usize {
        Loader(&self.tiling).bytes().next_multiple_of(1024)
    }

    fn store_bytes(&self) -> usize {
        4 * self.warpgroups * self.store().shared_bytes()
    }

    /// The most stages that fit, each with its two barriers.
    pub fn room_for_stages(&self) -> usize {
        SHARED_BYTES.saturating_sub(self.store_bytes()) / (self.stage_bytes() + 16)
    }

    /// The registers of a loading and of a multiplying thread, where the block has too few for all to have 255.
    fn registers(&self) -> Option<[usize; 2]> {
        [None, Some([40, 232]), Some([32, 160])][self.warpgroups - 1]
    }

    fn for_items<'k>(&self, k: Kernel<'k>, body: impl FnOnce(&Item<'k>)) {
        k.for_rolled(k.block(), self.tiling.tiles(), k.blocks(), |tile| self.tiling.for_phases(tile, body));
    }

    fn produce<'k>(&self, k: Kernel<'k>) {
        let (loader, ring) = (Loader(&self.tiling), Ring::new(k, self));
        self.for_items(k, |item| {
            loader.load(item, &|fill| {
                ring.empty(ring.stage.get()).wait(ring.parity.get() ^ 1);
                ring.full(ring.stage.get()).expect(loader.bytes());
                fill(ring.contents(), ring.full(ring.stage.get()));
                ring.step();
            });
        });
    }

    /// `warp` counts the multiplying warps.
    fn consume<'k>(&self, warp: Val<'k>, buffers: &[Pointer<'k>]) {
        let (k, warpgroup) = (warp.kernel(), warp / 4);
        let ring = Ring::new(k, self);
        let work = |item: &Item<'k>| {
            let first_block = warpgroup % self.team() * self.store().fragments;
            let shared = ring.start + self.stages * self.stage_bytes() + warp * self.store().shared_bytes();
            let share =
                self.store().begin(item, [first_block * 64 + warp % 4 * 16, k.i32(0)], shared, &buffers[2..]);
            share.finish(&self.multiply(&ring, item, warpgroup, first_block));
        };
        if !self.alternate {
            return self.for_items(k, work);
        }
        k.when(warpgroup.equals(self.warpgroups - 1), || self.end_turn(warpgroup));
        let turn = k.variable(k.i32(0));
        self.for_items(k, |item| {
            k.branch(turn.get().equals(warpgroup), || work(item), || ring.skip(self.tiling.steps_of(item)));
            turn.update(|turn| turn.equals(self.warpgroups - 1).select(k.i32(0), turn + 1));
        });
    }

    /// Warpgroups take turns at the ring, or a wait for a parity could match an older round.
    fn end_turn(&self, warpgroup: Val) {
        gpu::pass((warpgroup + 1) % self.warpgroups + 1, 256);
    }

    /// The sums of a warpgroup's blocks of 64 rows.
    fn multiply<'k>(
        &self,
        ring: &Ring<'_, 'k>,
        item: &Item<'k>,
        warpgroup: Val<'k>,
        first_block: Val<'k>,
    ) -> Vec<Vec<Val<'k>>> {
        let (k, loader, element) = (warpgroup.kernel(), Loader(&self.tiling), self.tiling.product.element);
        // The first step overwrites the sums, unless there may be no such step.
        let (steps, may_be_empty) = (self.tiling.steps_of(item), self.tiling.product.has_empty_phase());
        let zero = k.constant(element.accumulator(), 0);
        let sum = |_| k.variable(if may_be_empty { gpu::pin(zero) } else { zero });
        let block = || (0..self.tiling.columns / 2).map(sum).collect_vec();
        let sums = (0..self.store().fragments).map(|_| block()).collect_vec();
        let previous = k.variable(k.i32(0));
        let release_after = |steps: Val<'k>| {
            k.when((k.thread() % 32).equals(0) & !steps.equals(0), || ring.empty(previous.get()).arrive());
        };
        let step = |earlier: Val<'k>, overwrites: bool| {
            let ([left, right], stage) = (loader.matrices(), ring.contents().address());
            ring.full(ring.stage.get()).wait(ring.parity.get());
            let rows = stage + first_block * loader.block_pitch();
            let mut values =
                sums.iter().map(|block| block.iter().map(|sum| sum.get()).collect_vec()).collect_vec();
            gpu::in_group(k, || {
                for slice in 0..self.tiling.depth * element.bytes() / 32 {
                    let columns = right.at(stage, loader.columns_offset(), slice);
                    for (block, values) in values.iter_mut().enumerate() {
                        let rows = left.at(rows, block * loader.block_pitch(), slice);
                        *values = gpu::multiply(
                            element,
                            [(left, rows), (right, columns)],
                            values,
                            overwrites && slice == 0,
                        );
                    }
                }
            });
            sums.iter().flatten().zip(values.concat()).for_each(|(sum, value)| sum.set(value));
            if !overwrites {
                gpu::wait_for_groups(k, 1);
                release_after(earlier);
            }
            previous.set(ring.stage.get());
            ring.step();
        };
        if self.alternate {
            gpu::wait_at(warpgroup + 1, 256);
        }
        if !may_be_empty {
            step(k.i32(0), true);
        }
        k.for_rolled(k.i32(usize::from(!may_be_empty)), steps, 1, |earlier| step(earlier, false));
        if self.alternate {
            self.end_turn(warpgroup);
        }
        gpu::wait_for_groups(k, 0);
        release_after(steps);
        sums.iter().map(|block| block.iter().map(|sum| gpu::pin(sum.get())).collect()).collect()
    }
}

impl Generator for HopperKernel {
    fn name(&self) -> &'static str {
        "hopper"
    }

    fn dispatch(&self) -> Dispatch {
        Dispatch::Gpu(GpuDispatch {
            blocks: self.tiling.tiles(),
            blocks_per_multiprocessor: Some(1),
            threads: 128 * (1 + self.warpgroups),
            shared_bytes: self.stages * (self.stage_bytes() + 16) + self.store_bytes(),
            tensor_maps: Loader(&self.tiling).tensor_maps(),
            ..Default::default()
        })
    }

    fn has_prologue(&self) -> bool {
        true
    }

    fn build<'k>(&self, k: Kernel<'k>, buffers: &[Pointer<'k>]) {
        // Read from one thread, the warp's number is known to be uniform.
        let (warp, ring) = ((k.thread() / 32).in_thread(0), Ring::new(k, self));
        k.when(k.thread().equals(32), || (0..2).for_each(|map| gpu::prefetch_tensor_map(k, map)));
        k.when(k.thread().below(self.stages), || {
            ring.full(k.thread()).initialize(1);
            ring.empty(k.thread()).initialize(4 * self.team());
            k.draft("nvvm.fence.mbarrier.init").finish();
        });
        k.sync_block();
        k.wait_for_previous_kernel();
        k.branch(
            warp.below(4),
            || {
                self.registers().inspect(|counts| gpu::set_registers(k, "decrease", counts[0]));
                k.when(warp.equals(0), || k.when(gpu::elect(k), || self.produce(k)));
            },
            || {
                self.registers().inspect(|counts| gpu::set_registers(k, "increase", counts[1]));
                self.consume(warp - 4, buffers);
            },
        );
    }
}

/// A thread's place in the ring. Shared memory holds the stages, each warp's room for its stores, and the barriers.
struct Ring<'a, 'k> {
    kernel: &'a HopperKernel,
    start: Pointer<'k>,
    stage: Variable<'k>,
    /// Flips with each trip around the ring.
    parity: Variable<'k>,
}

impl<'a, 'k> Ring<'a, 'k> {
    fn new(k: Kernel<'k>, kernel: &'a HopperKernel) -> Self {
        Self { kernel, start: k.shared_memory(I8), stage: k.variable(k.i32(0)), parity: k.variable(k.i32(0)) }
    }

    fn contents(&self) -> Pointer<'k> {
        self.start + self.stage.get() * self.kernel.stage_bytes()
    }

    /// The barrier whose round ends when a stage's copies have landed.
    fn full(&self, stage: Val<'k>) -> Barrier<'k> {
        let first = self.kernel.stages * self.kernel.stage_bytes() + self.kernel.store_bytes();
        Barrier(stage.kernel(), self.start + stage * 16 + first)
    }

    /// The barrier whose round ends when every warp that needs a stage has read it.
    fn empty(&self, stage: Val<'k>) -> Barrier<'k> {
        Barrier(stage.kernel(), self.full(stage).1 + 8)
    }

    fn step(&self) {
        let next = self.stage.get() + 1;
        let wraps = next.equals(self.kernel.stages);
        self.stage.set(wraps.select(next.like(0), next));
        self.parity.update(|parity| wraps.select(parity ^ 1, parity));
    }

    fn skip(&self, steps: Val<'k>) {
        let reached = self.stage.get() + steps;
        self.stage.set(reached % self.kernel.stages);
        self.parity.update(|parity| parity ^ ((reached / self.kernel.stages) & 1));
    }
}
