//! From a tile kernel to `llvm` and `nvvm` ops, with one pattern for each tile op.
//!
//! The patterns that `direct` shares are public: [`Store`], and `mma.sync` on a [`Panel`].

mod cluster;
mod copy_async;
mod indices;
mod instructions;
mod keep;
mod panel;
mod pipeline;
mod prologue;
mod role;
mod store;
mod tma;
mod warp_mma;
mod wgmma;

pub use indices::Indices;
pub use panel::Panel;
pub use store::{Destination, Plateau, Store};
pub use warp_mma::{Side, join_pairs, multiply_fragments, multiply_words};

use crate::kernel::{Generator, Kernel, Pointer, Port, View};
use anyhow::Result;
use convoy_bundle::{Dispatch, GpuDispatch};
use convoy_semantics::{ElementType, Tensor, TensorType};
use convoy_tile::{self as tile, RoleKind, SharedMemory};
use itertools::Itertools;
use role::Lowering;

/// A verified tile kernel, and what is known of its tensors.
///
/// Its buffers are the operands, then [`Self::workspace`]'s if it has one, and then the results.
#[derive(Debug)]
pub struct TileGenerator<'a> {
    kernel: &'a tile::Kernel,
    memory: SharedMemory,
    /// For each tensor whose last dimension is a range of a wider one, the elements from one row to the next.
    pitches: Vec<Option<usize>>,
    /// For each epilogue.
    plateaus: Vec<Vec<Plateau>>,
}

/// What the blocks need in order to add their totals.
pub struct Workspace {
    /// How many semaphores count the blocks that have arrived.
    pub semaphores: usize,
    /// Every block's totals, if it has reductions.
    pub totals: Option<TensorType>,
}

impl<'a> TileGenerator<'a> {
    /// `constant` gives an operand's value, if that is known.
    pub fn new(
        kernel: &'a tile::Kernel,
        pitches: Vec<Option<usize>>,
        constant: impl Fn(usize) -> Result<Option<Tensor>>,
    ) -> Result<Self> {
        let plateaus =
            |epilogue: &tile::Epilogue| Plateau::find(epilogue, kernel.tensor(epilogue.result), &constant);
        let plateaus = kernel.epilogues.iter().map(plateaus).try_collect()?;
        Ok(Self { kernel, memory: kernel.shared_memory(), pitches, plateaus })
    }

    /// Whether a kernel can read or write a tensor as this view: as rows that lie further apart than they are long.
    pub fn takes_view(kernel: &tile::Kernel, port: Port, view: &View) -> bool {
        let tensor = match port {
            Port::Operand(position) => position,
            Port::Result(position) => kernel.operands + position,
        };
        let (Some(_), Some(&width)) = (view.pitch(), view.ty.shape.last()) else { return false };
        let stays_in_rows = |view: &tile::View| {
            let within =
                view.sizes.iter().zip(&view.strides).filter(|(_, stride)| !stride.is_multiple_of(width));
            within.map(|(size, stride)| (size - 1) * stride).sum::<usize>() < width
        };
        let is_reduction =
            kernel.epilogues.iter().flat_map(|it| &it.reductions).any(|it| it.result == tensor)
                || kernel.amax.iter().any(|amax| amax.result == tensor);
        let is_prologues = kernel.prologues.iter().any(|prologue| prologue.operands.contains(&tensor));
        !is_reduction
            && !is_prologues
            && kernel.views.iter().filter(|view| view.tensor == tensor).all(stays_in_rows)
    }

    /// What it needs beside its operands and results.
    pub fn workspace(&self) -> Option<Workspace> {
        let widths = self.kernel.outputs().map(|output| self.totals_width(output));
        let shape = |width| [self.kernel.epilogues.len(), self.kernel.grid.blocks, width];
        let width = widths.max().filter(|&width| width > 0);
        let totals = width.map(|width| TensorType::new(ElementType::F32, shape(width)));
        let further = self.kernel.amax.as_ref().map_or(0, |_| store::Largest::SEMAPHORES);
        (totals.is_some() || further > 0).then(|| Workspace { semaphores: self.classes() + further, totals })
    }

    /// The sets of blocks that add their totals together, each of which has a semaphore.
    fn classes(&self) -> usize {
        self.kernel.epilogues.len() * self.kernel.grid.persistent.unwrap_or(0)
    }

    /// The totals that a block has for an output.
    fn totals_width(&self, output: &tile::Output) -> usize {
        self.kernel.epilogues[output.epilogue].reductions.len() * output.shape()[1]
    }

    /// A view's strides in the memory that its tensor really has.
    fn strides(&self, view: &tile::View) -> Vec<usize> {
        let ty = self.kernel.tensor(view.tensor);
        view.strides.iter().map(|&stride| pitched(stride, ty, self.pitches[view.tensor])).collect()
    }
}

/// What a stride in a dense tensor becomes where its rows have this pitch.
fn pitched(stride: usize, ty: &TensorType, pitch: Option<usize>) -> usize {
    match (pitch, ty.shape.last()) {
        (Some(pitch), Some(&width)) if stride.is_multiple_of(width) => stride / width * pitch,
        _ => stride,
    }
}

impl Generator for TileGenerator<'_> {
    fn name(&self) -> &str {
        &self.kernel.family
    }

    fn dispatch(&self) -> Dispatch {
        let grid = self.kernel.grid;
        Dispatch::Gpu(GpuDispatch {
            blocks: grid.blocks,
            blocks_per_multiprocessor: grid.persistent.map(|_| grid.occupancy),
            block_multiple: grid.persistent.filter(|&multiple| multiple > 1),
            threads: self.kernel.threads(),
            shared_bytes: self.memory.bytes,
            tensor_maps: self.tensor_maps(),
            ..Default::default()
        })
    }

    fn resident_blocks(&self) -> Option<usize> {
        Some(self.kernel.grid.occupancy)
    }

    fn cluster(&self) -> Option<usize> {
        self.kernel.grid.cluster
    }

    fn prologue(&self, k: Kernel) {
        if !self.kernel.needs_hopper() {
            return;
        }
        let maps = 0..self.tensor_maps().len();
        k.when(k.thread().equals(32), || maps.for_each(|map| instructions::prefetch_tensor_map(k, map)));
        (0..self.kernel.pipelines.len()).for_each(|pipeline| self.set_up_barriers(k, pipeline));
        self.set_up_inbox(k);
        k.sync_block();
    }

    fn build<'k>(&self, k: Kernel<'k>, buffers: &[Pointer<'k>]) {
        let lower = |role: &tile::Role, warp| Lowering::new(self, buffers, role, warp).role();
        let [producer, consumer] = match &self.kernel.roles[..] {
            [producer, consumer] => [producer, consumer],
            _ => return lower(self.kernel.consumer(), k.thread() / 32),
        };
        let set_registers = |role: &tile::Role| {
            let action = if role.kind == RoleKind::Producer { "decrease" } else { "increase" };
            role.registers.inspect(|&count| instructions::set_registers(k, action, count));
        };
        // Read from one thread, the warp's number is known to be uniform.
        let warp = (k.thread() / 32).in_thread(0);
        k.branch(
            warp.below(4),
            || {
                set_registers(producer);
                k.when(warp.equals(0), || k.when(instructions::elect(k), || lower(producer, warp)));
            },
            || {
                set_registers(consumer);
                lower(consumer, warp - 4);
            },
        );
    }
}
