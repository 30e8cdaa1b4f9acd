//! Writing a kernel and its declarations.

use crate::ops::formula;
use crate::{Builder, Draft, Failure, Operation, Type, Value};
use convoy_semantics::{Fusion, Map, ReduceKind, TensorType};
use convoy_tile::*;
use itertools::Itertools;
use std::collections::HashMap;

/// The IR values of what has been written of a kernel.
pub struct Written<'a, 'c> {
    pub kernel: &'a Kernel,
    tensors: Vec<Value<'c>>,
    pub views: Vec<Value<'c>>,
    pub pipelines: Vec<Value<'c>>,
    pub buffers: Vec<Value<'c>>,
    pub prologues: Vec<Value<'c>>,
    pub epilogues: Vec<Value<'c>>,
    /// Those that have a number, by it.
    pub values: HashMap<usize, Value<'c>>,
}

/// `index`, or one of the dialect's types.
pub fn type_named<'c>(builder: Builder<'c>, name: &str) -> Type<'c> {
    builder.context().parse_type(&if name == "index" { name.to_owned() } else { format!("!tile.{name}") })
}

pub fn flag(is_set: bool) -> Option<()> {
    is_set.then_some(())
}

/// Starts an op whose one result has the type of the op's own name.
pub fn defining<'c>(builder: Builder<'c>, kind: &str, name: &Name) -> Draft<'c> {
    builder
        .draft(&format!("tile.{kind}"))
        .data("result_names", [&name.0])
        .results(&[type_named(builder, kind)])
}

impl<'c> Builder<'c> {
    /// A `tile.kernel`, which is to compute `meaning`.
    pub fn tile_kernel(
        self,
        kernel: &Kernel,
        meaning: &Fusion,
        operands: &[Value<'c>],
    ) -> Result<Operation<'c>, Failure<'c>> {
        let Grid { blocks, persistent, cluster, occupancy } = kernel.grid;
        let results = meaning.result_types().iter().map(|ty| self.context().tensor_type(ty)).collect_vec();
        let names = kernel.names[..2].iter().chain(kernel.tensors.iter().map(|it| &it.0)).map(|name| &name.0);
        let op = self
            .draft("tile.kernel")
            .operands(operands)
            .data("family", &kernel.family)
            .data("blocks", blocks)
            .optional("persistent", flag(persistent.is_some()))
            .optional("multiple", persistent.filter(|&multiple| multiple > 1))
            .optional("cluster", cluster)
            .optional("occupancy", Some(occupancy).filter(|&occupancy| occupancy > 1))
            .data("argument_names", names.collect_vec())
            .regions(2)
            .results(&results)
            .finish();
        let types =
            [vec![type_named(self, "index"); 2], vec![type_named(self, "tensor"); kernel.tensors.len()]];
        let body = op.add_block(0, &types.concat());
        let mut arguments = body.arguments();
        let mut written = Written {
            kernel,
            tensors: arguments.split_off(2),
            views: Vec::new(),
            pipelines: Vec::new(),
            buffers: Vec::new(),
            prologues: Vec::new(),
            epilogues: Vec::new(),
            values: (0..).zip(arguments).collect(),
        };
        let builder = Builder::at_end(body, self.location());
        written.declarations(builder);
        kernel.roles.iter().for_each(|role| written.role(builder, role));
        op.add_fusion_block(1, meaning)?;
        Ok(op)
    }
}

impl<'c> Written<'_, 'c> {
    fn declarations(&mut self, builder: Builder<'c>) {
        for (name, ty) in &self.kernel.transients {
            let draft = builder.draft("tile.transient").data("result_names", [&name.0]);
            let draft = draft.attribute("type", builder.context().tensor_type(ty));
            self.tensors.push(draft.value(type_named(builder, "tensor")));
        }
        for View { name, tensor, sizes, strides, tma_box, windows, .. } in &self.kernel.views {
            let each = |field: fn(&Windows) -> i64| {
                (!windows.is_empty()).then(|| windows.iter().map(field).collect_vec())
            };
            let draft = defining(builder, "view", name)
                .operands(&[self.tensors[*tensor]])
                .data("sizes", sizes)
                .data("strides", strides)
                .optional("box", tma_box.as_ref())
                .optional("windows", each(|windows| windows.count as i64))
                .optional("start", each(|windows| windows.start))
                .optional("step", each(|windows| windows.stride as i64));
            self.views.push(draft.finish().result());
        }
        for Pipeline { name, stages, engine, .. } in &self.kernel.pipelines {
            let draft = defining(builder, "pipeline", name).data("stages", stages);
            let draft = match engine {
                Engine::Tma { consumers } => draft.data("engine", "tma").data("consumers", consumers),
                Engine::CpAsync => draft.data("engine", "cp_async"),
            };
            self.pipelines.push(draft.finish().result());
        }
        for buffer in &self.kernel.buffers {
            let ty = TensorType::new(buffer.element, [buffer.rows, buffer.k]);
            let draft = defining(builder, "buffer", &buffer.name)
                .operands(buffer.pipeline.map(|pipeline| self.pipelines[pipeline]).as_slice())
                .optional("swizzle", buffer.swizzle)
                .optional("transposed", flag(buffer.transposed))
                .attribute("type", builder.context().tensor_type(&ty));
            self.buffers.push(draft.finish().result());
        }
        for Prologue { name, tensor, operands, map, .. } in &self.kernel.prologues {
            let op = defining(builder, "prologue", name)
                .operands(&[self.tensors[*tensor]])
                .operands(&convoy_semantics::permute(&self.tensors, operands))
                .data("argument_names", self.argument_names("value", operands))
                .regions(1)
                .finish();
            formula::encode(op, map);
            self.prologues.push(op.result());
        }
        self.kernel.epilogues.iter().for_each(|epilogue| self.epilogue(builder, epilogue));
        if let Some(amax) = &self.kernel.amax {
            let draft = builder
                .draft("tile.amax")
                .operands(&[self.epilogues[amax.epilogue], self.tensors[amax.result]])
                .data(
                    "argument_names",
                    self.argument_names("sum", &self.kernel.epilogues[amax.epilogue].operands),
                );
            formula::encode(
                draft.regions(1).finish(),
                &Map { operands: Vec::new(), formula: amax.formula.clone() },
            );
        }
    }

    /// The names of a region's first argument, and then of an element of each of these tensors.
    fn argument_names(&self, first: &str, tensors: &[usize]) -> Vec<String> {
        let extras = tensors.iter().map(|&tensor| format!("one_{}", self.kernel.named_tensor(tensor).0.0));
        [first.to_owned()].into_iter().chain(extras).collect()
    }

    fn epilogue(&mut self, builder: Builder<'c>, epilogue: &Epilogue) {
        let op = defining(builder, "epilogue", &epilogue.name)
            .operands(&[self.tensors[epilogue.result]])
            .operands(&convoy_semantics::permute(&self.tensors, &epilogue.operands))
            .data("sizes", &epilogue.sizes)
            .data("argument_names", self.argument_names("sum", &epilogue.operands))
            .regions(1)
            .finish();
        epilogue.map.iter().for_each(|map| formula::encode(op, map));
        self.epilogues.push(op.result());
        for reduction in &epilogue.reductions {
            let names = self.argument_names("value", &epilogue.operands);
            let draft = builder
                .draft("tile.reduction")
                .data("kind", if reduction.is_mean { ReduceKind::Mean } else { ReduceKind::Sum })
                .operands(&[op.result(), self.tensors[reduction.result]])
                .data("argument_names", &names[..reduction.formula.arguments.len()]);
            formula::encode(
                draft.regions(1).finish(),
                &Map { operands: Vec::new(), formula: reduction.formula.clone() },
            );
        }
    }

    fn role(&mut self, builder: Builder<'c>, role: &Role) {
        let draft = builder
            .draft("tile.role")
            .data("kind", <&str>::from(role.kind))
            .optional("registers", role.registers);
        match role.kind {
            RoleKind::Producer => self.with_bodies(builder, draft, None, &[&role.body]),
            RoleKind::Consumer(var) => {
                self.with_bodies(builder, draft.data("warpgroups", var.extent()), Some(var), &[&role.body])
            }
            RoleKind::Block(warps) => {
                self.with_bodies(builder, draft.data("warps", warps), None, &[&role.body])
            }
        }
    }

    /// Finishes an op with a region for each body, which takes `var`. An empty second one gets no block.
    pub fn with_bodies(
        &mut self,
        builder: Builder<'c>,
        draft: Draft<'c>,
        var: Option<Var>,
        bodies: &[&[Statement]],
    ) {
        let op = draft
            .optional("argument_names", var.map(|var| [&self.kernel.names[var.id].0]))
            .regions(bodies.len())
            .finish();
        for (region, body) in
            bodies.iter().enumerate().filter(|(region, body)| *region == 0 || !body.is_empty())
        {
            let block = op.add_block(region, var.map(|_| type_named(builder, "index")).as_slice());
            self.values.extend(var.map(|var| (var.id, block.arguments()[0])));
            body.iter()
                .for_each(|statement| self.op(Builder::at_end(block, builder.location()), &statement.op));
        }
    }
}
