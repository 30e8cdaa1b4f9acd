//! Writing the ops of a role.

use super::write::{Written, flag, type_named};
use crate::{Builder, Draft, Value};
use convoy_semantics::TensorType;
use convoy_tile::*;
use itertools::Itertools;
use std::slice::from_ref;

/// An op whose operands are added in groups.
struct Groups<'a, 'c> {
    written: &'a Written<'a, 'c>,
    builder: Builder<'c>,
    draft: Draft<'c>,
    sizes: Vec<i32>,
}

impl<'c> Groups<'_, 'c> {
    fn group(mut self, values: &[Value<'c>]) -> Self {
        self.sizes.push(values.len() as i32);
        Self { draft: self.draft.operands(values), ..self }
    }

    fn one(self, value: Value<'c>) -> Self {
        self.group(&[value])
    }

    fn numbered(self, id: usize) -> Self {
        let value = self.written.values[&id];
        self.one(value)
    }

    fn pipeline(self, pipeline: usize) -> Self {
        let value = self.written.pipelines[pipeline];
        self.one(value)
    }

    fn indices(self, name: &str, indices: &[Index]) -> Self {
        let vars = indices.iter().flat_map(Index::vars).sorted().dedup().collect_vec();
        let values = vars.iter().map(|var| self.written.values[&var.id]).collect_vec();
        let map = self.builder.context().affine_map(&vars, indices);
        Self { draft: self.draft.attribute(name, map), ..self }.group(&values)
    }

    fn rows(self, name: &str, rows: &Rows) -> Self {
        let buffer = self.written.buffers[rows.buffer];
        self.one(buffer).indices(name, from_ref(&rows.first))
    }

    fn condition(self, condition: &Condition) -> Self {
        let draft = self.draft.optional("equal", flag(matches!(condition, Condition::Equal(_))));
        Self { draft, ..self }.indices("condition", condition.sides())
    }

    /// For an op that has several groups of any size.
    fn segmented(self) -> Draft<'c> {
        self.draft.attribute("operandSegmentSizes", self.builder.context().i32_array(&self.sizes))
    }
}

impl<'c> Written<'_, 'c> {
    pub fn op(&mut self, builder: Builder<'c>, op: &TileOp) {
        let draft = self.draft(builder, op);
        let (ty, defined) = match op {
            TileOp::For { var, .. } => return self.with_bodies(builder, draft, Some(*var), &op.bodies()),
            TileOp::Index { var, .. } | TileOp::Iota(var) => ("index", vec![var.id]),
            TileOp::Next { vars, .. } => ("index", vars.iter().map(|var| var.id).collect()),
            TileOp::Counter { id, .. } => ("counter", vec![*id]),
            TileOp::Accumulator(defined)
            | TileOp::Shift { taken: defined, .. }
            | TileOp::Receive { slice: defined, .. } => ("accumulator", vec![defined.id]),
            TileOp::Output(output) => ("output", vec![output.id]),
            _ => return self.with_bodies(builder, draft, None, &op.bodies()),
        };
        let names = defined.iter().map(|&id| &self.kernel.names[id].0).collect_vec();
        let written =
            draft.data("result_names", names).results(&vec![type_named(builder, ty); defined.len()]).finish();
        self.values.extend(defined.into_iter().zip(written.results()));
    }

    /// An op's operands and attributes.
    fn draft(&self, builder: Builder<'c>, op: &TileOp) -> Draft<'c> {
        let draft = builder.draft(&format!("tile.{}", <&str>::from(op)));
        let groups = Groups { written: self, builder, draft, sizes: Vec::new() };
        match op {
            TileOp::Index { value, table, .. } => {
                groups.indices("value", from_ref(value)).draft.optional("table", table.as_ref())
            }
            TileOp::Iota(var) => groups
                .draft
                .data("extent", var.extent())
                .optional("step", Some(var.multiple).filter(|&step| step > 1)),
            TileOp::Counter { limits, .. } => groups.indices("limits", limits).draft,
            TileOp::Next { counter, .. } => groups.numbered(*counter).draft,
            TileOp::For { bounds, .. } => groups.indices("bounds", bounds).draft,
            TileOp::If { condition, .. } => groups.condition(condition).draft,
            TileOp::Acquire(pipeline) | TileOp::Commit(pipeline) | TileOp::Drain(pipeline) => {
                groups.pipeline(*pipeline).draft
            }
            TileOp::Wait { pipeline, pending } => {
                groups.pipeline(*pipeline).draft.optional("pending", *pending)
            }
            TileOp::Release { pipeline, previous } => {
                groups.pipeline(*pipeline).draft.optional("previous", flag(*previous))
            }
            TileOp::Advance { pipeline, by } => groups.pipeline(*pipeline).indices("by", from_ref(by)).draft,
            TileOp::Barrier | TileOp::Publish | TileOp::Ordered(_) | TileOp::MmaGroup(_) => groups.draft,
            TileOp::Load(load) => {
                let groups = groups.one(self.views[load.view]).indices("at", &load.at);
                let groups = if load.offsets.is_empty() {
                    groups.group(&[])
                } else {
                    groups.indices("offsets", &load.offsets)
                };
                groups.rows("row", &load.to).pipeline(load.pipeline).segmented()
            }
            TileOp::CopyAsync(copy) => {
                let groups =
                    groups.one(self.views[copy.view]).indices("at", &copy.at).one(self.buffers[copy.buffer]);
                let groups = groups.numbered(copy.over[0].id).numbered(copy.over[1].id);
                match &copy.guard {
                    Some(guard) => groups.condition(guard).segmented(),
                    None => groups.group(&[]).segmented(),
                }
            }
            TileOp::Apply(Apply { prologue, at, to, rows }) => groups
                .one(self.prologues[*prologue])
                .indices("at", at)
                .rows("row", to)
                .segmented()
                .data("rows", rows),
            TileOp::Accumulator(Accumulator { unit, shape, element, zeroed, .. }) => {
                let ty = builder.context().tensor_type(&TensorType::new(*element, *shape));
                groups
                    .draft
                    .data("unit", unit.to_string())
                    .optional("zeroed", flag(*zeroed))
                    .attribute("type", ty)
            }
            TileOp::Mma(Mma { accumulator, operands: [a, b], overwrite }) => groups
                .numbered(accumulator.id)
                .rows("a_row", a)
                .rows("b_row", b)
                .segmented()
                .optional("overwrite", flag(*overwrite)),
            TileOp::MmaWait(pending) => groups.draft.data("pending", pending),
            TileOp::Promote { partial, total, row } => {
                groups.numbered(partial.id).numbered(total.id).draft.data("row", row)
            }
            TileOp::Shift { accumulator, taken } => {
                groups.numbered(accumulator.id).draft.data("columns", taken.shape[1])
            }
            TileOp::Send { accumulator, slices } => {
                groups.numbered(accumulator.id).draft.data("slices", slices)
            }
            TileOp::Receive { sent, .. } => groups.numbered(sent.id).draft,
            TileOp::Output(output) => {
                let groups = groups.one(self.epilogues[output.epilogue]).indices("at", &output.at);
                let via = output.via.map(|pipeline| self.pipelines[pipeline]);
                groups
                    .numbered(output.over[0].id)
                    .numbered(output.over[1].id)
                    .group(via.as_slice())
                    .segmented()
            }
            TileOp::Store { accumulator, output } | TileOp::Hold { accumulator, output } => {
                groups.numbered(accumulator.id).numbered(*output).draft
            }
            TileOp::Keep { accumulator, output, to } => {
                groups.numbered(accumulator.id).numbered(*output).rows("row", to).draft
            }
            TileOp::Total { epilogue, at } => groups.one(self.epilogues[*epilogue]).indices("at", at).draft,
        }
    }
}
