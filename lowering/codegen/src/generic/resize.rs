//! `conv.resize` and `conv.gather`, by a table of positions and weights for each dimension that changes.

use super::as_bits;
use super::map::merge_dimensions;
use super::spread::{Spread, lanes_for};
use crate::kernel::{Generator, Kernel, Pointer, Strided, Val};
use crate::plan::{Plan, Slot};
use crate::target::Machine;
use anyhow::Result;
use convoy_bundle::Dispatch;
use convoy_semantics::ElementType::I64;
use convoy_semantics::{Interpolation, Resize, Tensor, TensorType, reference};
use itertools::Itertools;

/// Up to this many taps are written without a loop, so that their loads are under way together.
const UNROLLED_TAPS: usize = 8;
/// A result with fewer elements is not worth a second launch.
const SEPARATED: usize = 1 << 19;

#[derive(Debug)]
struct ResizeKernel {
    spread: Spread,
    input: Strided,
    result: Strided,
    /// The dimensions that change. Each has a table of positions, followed by one of weights if taps are blended.
    dims: Vec<usize>,
    /// The entries of a table for each output. Those that an output does not use have a weight of 0.
    taps: usize,
}

/// Adds the steps of a resize.
pub fn plan<'c>(
    plan: &Plan<'_, 'c>,
    resize: &Resize,
    operand: &Slot<'c>,
    ty: &TensorType,
) -> Result<Slot<'c>> {
    let input = &operand.ty().shape;
    let changes = |&dim: &usize| input[dim] != ty.shape[dim] || !resize.scales[dim].iter().all_equal();
    let dims = (0..ty.rank()).filter(changes).collect_vec();
    if dims.is_empty() {
        return Ok(operand.clone());
    }
    along(plan, resize, &dims, operand, ty)
}

/// Whether the first of the dimensions that change is worth a pass of its own, after one for the others. That one has
/// half of the result's elements at most, and the last pass then moves wide vectors, as a single pass could not.
fn is_separated(machine: &Machine, dims: &[usize], input: &[usize], ty: &TensorType) -> bool {
    let lanes = |dim: usize| lanes_for(machine, ty.shape[dim + 1..].iter().product(), ty.element);
    let [first, .., last] = *dims else { return false };
    ty.count() >= SEPARATED && ty.shape[first] >= 2 * input[first] && lanes(first) >= 4 * lanes(last)
}

/// Resizes these dimensions. Sums between two passes keep their precision, so the values are those of one pass.
fn along<'c>(
    plan: &Plan<'_, 'c>,
    resize: &Resize,
    dims: &[usize],
    operand: &Slot<'c>,
    ty: &TensorType,
) -> Result<Slot<'c>> {
    let input = &operand.ty().shape;
    let taps = match resize.interpolation {
        Interpolation::Linear => 2,
        Interpolation::Cubic => 4,
        _ => 1,
    };
    if is_separated(plan.machine(), dims, input, ty) {
        let mut between = ty.with_element(if taps > 1 { ty.element.accumulator() } else { ty.element });
        between.shape[dims[0]] = input[dims[0]];
        let inner = along(&plan.aiming_at(&[]), resize, &dims[1..], operand, &between)?;
        return along(plan, resize, &dims[..1], &inner, ty);
    }
    let mut operands = vec![operand.clone()];
    for &dim in dims {
        let table = TensorType::new(I64, [ty.shape[dim], taps]);
        reference::ensure_memory(&table)?;
        let entry = |index: usize| {
            resize.taps(dim, input[dim], index / taps).get(index % taps).copied().unwrap_or_default()
        };
        let weights = table.with_element(ty.element.accumulator());
        operands.push(Tensor::from_fn(table, |index| (entry(index).0 as i64).into()).into());
        operands.extend((taps > 1).then(|| Tensor::from_fn(weights, |index| entry(index).1.into()).into()));
    }
    Ok(launch(plan, &operands, dims.to_vec(), taps, ty))
}

/// Adds the step of a gather.
pub fn gather<'c>(
    plan: &Plan<'_, 'c>,
    dim: usize,
    positions: &[usize],
    operand: &Slot<'c>,
    ty: &TensorType,
) -> Slot<'c> {
    let table =
        Tensor::from_fn(TensorType::new(I64, [positions.len()]), |index| (positions[index] as i64).into());
    launch(plan, &[operand.clone(), table.into()], vec![dim], 1, ty)
}

/// `operands` are the input and then the tables.
fn launch<'c>(
    plan: &Plan<'_, 'c>,
    operands: &[Slot<'c>],
    dims: Vec<usize>,
    taps: usize,
    ty: &TensorType,
) -> Slot<'c> {
    let result = plan.result(0, ty);
    let kept = dims[dims.len() - 1] + 1;
    // The dimensions inside the last that changes are joined where they can be.
    let slots = [&operands[0], &result];
    let mut inner = slots.map(|slot| Strided::new(&ty.shape[kept..], &slot.strides()[kept..]));
    merge_dimensions(&mut inner);
    let is_run = inner[0].shape != [1];
    let [input, places] = [0, 1].map(|side| {
        let mut tensor = Strided::new(&slots[side].ty().shape[..kept], &slots[side].strides()[..kept]);
        if is_run {
            tensor.shape.extend(&inner[side].shape);
            tensor.strides.extend(&inner[side].strides);
        }
        tensor
    });
    let spread = match is_run {
        true => Spread::vectors(plan.machine(), &places.shape, ty.element),
        false => Spread::new(plan.machine(), &places.shape),
    };
    let tables = operands[1..].iter().map(|slot| slot.ty().count());
    let spread = spread
        .working(taps.saturating_pow(dims.len() as u32))
        .reaching(tables.chain([input.reach(), places.reach()]));
    plan.launch_into(&ResizeKernel { spread, input, result: places, dims, taps }, operands, &result);
    result
}

impl ResizeKernel {
    /// The value at a point of the result whose coordinates, but for those along `dims`, are the input's already.
    fn sample<'k>(
        &self,
        input: Pointer<'k>,
        tables: &[Pointer<'k>],
        dims: &[usize],
        at: &[Val<'k>],
    ) -> Val<'k> {
        let (k, lanes) = (input.kernel(), self.spread.lanes());
        let Some((&dim, inner)) = dims.split_first() else {
            return self.input.load(input, at, at.len() - 1, lanes);
        };
        let at_entry = |entry: Val<'k>, tables_after| {
            let mut at = at.to_vec();
            at[dim] = (tables[0] + entry).load().to(entry.element());
            self.sample(input, tables_after, inner, &at)
        };
        if self.taps == 1 {
            return at_entry(at[dim], &tables[1..]);
        }
        // Adding to -0 changes no value.
        let sum = k.variable(k.constant(tables[1].element(), -0.0).splat(lanes));
        let add = |tap: Val<'k>| {
            let entry = at[dim] * self.taps + tap;
            let weight = (tables[1] + entry).load();
            let value = at_entry(entry, &tables[2..]).to(weight.element());
            sum.update(|sum| weight.equals(0.0).select(sum, value.mul_add(weight, sum)));
        };
        if self.taps.saturating_pow(dims.len() as u32) <= UNROLLED_TAPS {
            (0..self.taps).for_each(|tap| add(k.constant(self.spread.index(), tap)));
        } else {
            k.repeat(self.spread.index(), self.taps, add);
        }
        sum.get()
    }
}

impl Generator for ResizeKernel {
    fn name(&self) -> &'static str {
        "resize"
    }

    fn dispatch(&self) -> Dispatch {
        self.spread.dispatch()
    }

    fn build<'k>(&self, _: Kernel<'k>, buffers: &[Pointer<'k>]) {
        let [input, result] = [buffers[0], buffers[buffers.len() - 1]]
            .map(|own| if self.taps == 1 { as_bits(own) } else { own });
        let sample = |at: &[Val<'k>]| self.sample(input, &buffers[1..], &self.dims, at).to(result.element());
        self.spread.fill_view(result, &self.result, sample);
    }
}
