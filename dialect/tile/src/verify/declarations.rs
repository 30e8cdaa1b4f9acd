//! The rules for views, pipelines, buffers and epilogues.

use super::LARGEST;
use crate::{
    Amax, Buffer, Engine, Epilogue, Fault, Kernel, Output, Pipeline, Reduction, Site, Staging, TileOp, View,
    Windows,
};
use anyhow::{Context, Result, ensure};
use convoy_bundle::PIECE;
use convoy_semantics::{ElementType, TensorType};
use itertools::{Itertools, izip};

impl Kernel {
    pub(super) fn verify_declarations(&self) -> Result<(), Fault> {
        self.views.iter().try_for_each(|it| it.site.blame(self.verify_view(it)))?;
        self.pipelines.iter().try_for_each(|it| it.site.blame(self.verify_pipeline(it)))?;
        self.buffers.iter().try_for_each(|it| it.site.blame(self.verify_buffer(it)))?;
        self.prologues.iter().try_for_each(|it| it.site.blame(self.verify_prologue(it)))?;
        (0..)
            .zip(&self.epilogues)
            .try_for_each(|(number, it)| it.site.blame(self.verify_epilogue(number, it)))?;
        self.amax.iter().try_for_each(|it| it.site.blame(self.verify_amax(it)))?;
        let reductions = self.epilogues.iter().flat_map(|it| &it.reductions).map(|it| it.result);
        let written = self
            .epilogues
            .iter()
            .map(|it| it.result)
            .chain(reductions)
            .chain(self.amax.iter().map(|it| it.result))
            .sorted();
        let stored = written.filter(|&tensor| !self.is_transient(tensor));
        match stored.eq(self.operands..self.tensors.len()) {
            true => Ok(()),
            false => Err(Fault::new(Site(0), "each result needs one tile.epilogue or tile.reduction")),
        }
    }

    fn verify_view(&self, view: &View) -> Result<()> {
        let View { sizes, strides, .. } = view;
        let (name, ty) = self.named_tensor(view.tensor);
        ensure!(!self.is_transient(view.tensor), "reads {name}, which is a transient");
        ensure!(view.tensor < self.operands, "reads {name}, which is a result");
        ensure!(sizes.len() == strides.len(), "has {} sizes for {} strides", sizes.len(), strides.len());
        ensure!(sizes.iter().all(|size| (1..=LARGEST).contains(size)), "needs sizes from 1 to 2^31");
        let Some((1, outer)) = strides.split_last() else { anyhow::bail!("its last stride must be 1") };
        let piece = PIECE / ty.element.bytes();
        ensure!(
            outer.iter().all(|stride| stride.is_multiple_of(piece) && *stride < 1 << 36),
            "its other strides must be multiples of {piece}, which is {PIECE} bytes, and under 2^36"
        );
        let last: u128 =
            izip!(sizes, strides).map(|(&size, &stride)| (size as u128 - 1) * stride as u128).sum();
        ensure!(last < ty.count() as u128, "reaches element {last} of {name}, which has {}", ty.count());
        match &view.tma_box {
            Some(tma_box) => verify_box(view, tma_box, ty.element.bytes()),
            None if view.windows.is_empty() => Ok(()),
            None => anyhow::bail!("has windows, and so needs a box"),
        }
    }

    fn verify_pipeline(&self, pipeline: &Pipeline) -> Result<()> {
        ensure!((1..=32).contains(&pipeline.stages), "has {} stages, but takes 1 to 32", pipeline.stages);
        match pipeline.engine {
            Engine::Tma { consumers } => {
                let warpgroups = self.consumer().kind.agents();
                ensure!(self.needs_hopper(), "TMA needs a producer and a consumer");
                ensure!(
                    (1..=warpgroups).contains(&consumers),
                    "has {consumers} consumers among {warpgroups} warpgroups"
                );
            }
            Engine::CpAsync => {
                ensure!(!self.needs_hopper(), "cp.async needs a block role");
                ensure!(
                    self.pipelines.len() == 1,
                    "cp.async counts all copies together, and so serves one pipeline"
                );
            }
        }
        Ok(())
    }

    fn verify_buffer(&self, buffer: &Buffer) -> Result<()> {
        let Buffer { rows, k, element, .. } = *buffer;
        ensure!([rows, k].iter().all(|size| (1..=1 << 16).contains(size)), "needs sizes from 1 to 65536");
        let bytes = buffer.row_bytes();
        ensure!([32, 64, 128].contains(&bytes), "has {bytes} bytes of K, but must have 32, 64 or 128");
        let Some(swizzle) = buffer.swizzle else {
            ensure!(!self.needs_hopper(), "needs a swizzle, for TMA and wgmma");
            ensure!(buffer.pipeline.is_some(), "needs a pipeline, for cp.async");
            ensure!(
                rows.is_power_of_two() && rows >= 16,
                "has {rows} rows, but needs a power of two from 16 up"
            );
            return Ok(());
        };
        ensure!(self.needs_hopper(), "only TMA and wgmma take a swizzle");
        ensure!([32, 64, 128].contains(&swizzle), "swizzle is {swizzle}, but must be 32, 64 or 128");
        if buffer.transposed {
            let width = swizzle / element.bytes();
            ensure!(rows.is_multiple_of(width), "has {rows} rows, but its swizzle takes {width} at a time");
        } else {
            ensure!(swizzle == bytes, "swizzle is {swizzle}, but a line has {bytes} bytes");
        }
        Ok(())
    }

    fn verify_epilogue(&self, number: usize, epilogue: &Epilogue) -> Result<()> {
        let (name, result) = self.named_tensor(epilogue.result);
        let shaped = TensorType::new(result.element, epilogue.sizes.clone());
        shaped.validate()?;
        ensure!(
            shaped.count() == result.count(),
            "its sizes hold {} elements, but {name} is {result}",
            shaped.count()
        );
        let row_dims =
            epilogue.row_dims(result).context("its last sizes must make up the result's last dimension")?;
        let [rows, columns] =
            [&shaped.shape[..row_dims], &shaped.shape[row_dims..]].map(|it| it.iter().product());
        ensure!(usize::max(rows, columns) <= LARGEST, "takes a result of under 2^31 rows and columns");
        let is_read = |operand: usize| operand < self.operands || self.is_transient(operand);
        ensure!(epilogue.operands.iter().copied().all(is_read), "reads a result");
        for &held in &epilogue.held {
            let (name, ty) = self.named_tensor(epilogue.operands[held]);
            let is_whole =
                epilogue.map.as_ref().is_some_and(|map| map.operands[held].is_whole(&result.shape));
            ensure!(
                is_whole && ty.shape == result.shape,
                "reads the transient {name} at other places than its own"
            );
        }
        if let Some(map) = &epilogue.map {
            let first = map.formula.arguments.first().context("its region must take the accumulator")?;
            map.validate(&result.shape, Some(*first))?;
            let yielded = map.formula.result_type();
            ensure!(yielded == result.element, "yields {yielded}, but {name} is {result}");
        }
        if epilogue.reductions.is_empty() {
            return Ok(());
        }
        ensure!(epilogue.held.is_empty(), "has reductions, and so reads no transient");
        let outputs = self.outputs().filter(|output| output.epilogue == number);
        let totals =
            self.ops().filter(|op| matches!(op, TileOp::Total { epilogue, .. } if *epilogue == number));
        ensure!(
            [outputs.count(), totals.count()] == [1, 1],
            "has reductions, and so needs one tile.output and one tile.total"
        );
        let output = self.outputs().find(|output| output.epilogue == number).expect("it was counted");
        Ok(epilogue.reductions.iter().try_for_each(|it| it.site.blame(self.verify_reduction(it, output)))?)
    }

    fn verify_amax(&self, amax: &Amax) -> Result<()> {
        let epilogue = &self.epilogues[amax.epilogue];
        let arguments = epilogue.map.as_ref().map(|map| &map.formula.arguments);
        ensure!(
            arguments == Some(&amax.formula.arguments),
            "its region must take what that of {} takes",
            epilogue.name
        );
        let (name, result) = self.named_tensor(amax.result);
        ensure!(!self.is_transient(amax.result), "writes {name}, which is a transient");
        let yielded = amax.formula.result_type();
        ensure!(
            result.count() == 1
                && yielded.is_float()
                && result.element.holds(yielded)
                && ElementType::F32.holds(result.element),
            "needs one float up to f32 that holds {yielded}, but {name} is {result}"
        );
        Ok(())
    }

    fn verify_reduction(&self, reduction: &Reduction, output: &Output) -> Result<()> {
        let (name, result) = self.named_tensor(reduction.result);
        ensure!(!self.is_transient(reduction.result), "writes {name}, which is a transient");
        ensure!(
            self.needs_hopper() && self.grid.persistent.is_some(),
            "needs a consumer in a persistent grid"
        );
        let staging = self.staging(output);
        let stored = staging.result;
        reduction.validate(staging)?;
        let wanted = TensorType::new(reduction.formula.result_type(), &stored.shape[stored.rank() - 1..]);
        ensure!(
            result.element == wanted.element && result.count() == wanted.count(),
            "gives {wanted}, but {name} is {result}"
        );
        Ok(())
    }
}

impl Reduction {
    /// The positions of the epilogue's operands that it reads.
    pub fn operands(&self) -> impl Iterator<Item = usize> {
        (1..self.formula.arguments.len()).positions(|argument| self.formula.uses(argument))
    }

    /// Refuses a formula that warps with this staging cannot sum over their columns.
    pub fn validate(&self, staging: Staging) -> Result<()> {
        let stored = staging.result;
        let extras = staging.operands().iter().map(|operand| operand.ty.element);
        let all = [stored.element].into_iter().chain(extras).collect_vec();
        ensure!(
            self.formula.arguments == all || self.formula.arguments == [stored.element],
            "its region must take one {}, and then all the epilogue's operands or none",
            stored.element
        );
        for operand in self.operands() {
            ensure!(
                staging.is_alike_in_rows(operand) || staging.staged().contains(&operand),
                "reads operand {operand} of the epilogue, which is neither the same in all rows nor staged"
            );
        }
        for element in [stored.element, self.formula.result_type()] {
            ensure!(
                element.is_float() && (2..=4).contains(&element.bytes()),
                "sums f16, bf16 and f32, not {element}"
            );
        }
        Ok(())
    }
}

/// The limits of `cuTensorMapEncodeTiled` and `cuTensorMapEncodeIm2col`.
fn verify_box(view: &View, tma_box: &[usize], element_bytes: usize) -> Result<()> {
    let rank = view.sizes.len();
    ensure!(rank <= 5, "TMA takes 5 dimensions at most, not {rank}");
    if view.windows.is_empty() {
        ensure!(tma_box.len() == rank, "its box has {} sizes for {rank} dimensions", tma_box.len());
        ensure!(tma_box.iter().all(|size| (1..=256).contains(size)), "a box has sizes from 1 to 256");
    } else {
        ensure!(
            view.windows.len() + 2 == rank,
            "needs windows along all dimensions but the first and the last"
        );
        ensure!(
            matches!(tma_box, [1..=1024, 1..=256]),
            "an im2col box has 1 to 1024 pixels of 1 to 256 channels"
        );
    }
    let line = tma_box[tma_box.len() - 1] * element_bytes;
    ensure!(
        matches!(line, 32 | 64 | 128),
        "its box has lines of {line} bytes, but a swizzle has 32, 64 or 128"
    );
    izip!(&view.windows, &view.sizes[1..]).try_for_each(|(windows, &size)| windows.validate(size, rank - 2))
}

impl Windows {
    /// Refuses what a tensor map cannot describe, along a dimension of this size among this many spatial ones.
    pub fn validate(&self, size: usize, dimensions: usize) -> Result<()> {
        ensure!((1..=8).contains(&self.stride), "takes strides up to 8, not {}", self.stride);
        ensure!((1..=LARGEST).contains(&self.count), "needs 1 to 2^31 windows");
        let reach = Self::range(dimensions) / 2;
        let fits = |corner: i64| (-reach..reach).contains(&corner);
        ensure!(
            fits(self.start) && self.corners(size).into_iter().all(fits),
            "takes padding and filters that reach under {reach} pixels"
        );
        Ok(())
    }
}
