//! Reading the ops of a role.

use super::read::{Meaning, Reader, argument_name, expect_types, has, matrix, result_name};
use crate::ops::keyword;
use crate::{Block, Failure, Operation, Value};
use anyhow::{Context, Result, bail, ensure};
use convoy_tile::*;
use itertools::Itertools;

/// An op's operands, which are taken in order.
struct Operands<'a, 'c> {
    reader: &'a Reader<'c>,
    op: Operation<'c>,
    rest: std::vec::IntoIter<Value<'c>>,
}

impl<'a> Operands<'a, '_> {
    fn next(&mut self) -> Result<&'a Meaning> {
        self.reader.meaning(self.rest.next().context("has too few operands")?)
    }

    /// A value of the `!tile` type with this name.
    fn number(&mut self, kind: &str) -> Result<usize> {
        let value =
            self.rest.next().filter(|value| value.ty().to_string().strip_prefix("!tile.") == Some(kind));
        self.reader.number(
            value.with_context(|| format!("its maps do not fit its operands: a {kind} must come next"))?,
        )
    }

    fn var(&mut self) -> Result<Var> {
        let Meaning::Var(var) = self.next()? else { bail!("its maps do not fit its operands") };
        Ok(*var)
    }

    fn accumulator(&mut self) -> Result<Accumulator> {
        let Meaning::Accumulator(accumulator) = self.next()? else { bail!("needs an accumulator") };
        Ok(*accumulator)
    }

    /// The results of the map with this name, which are none if the op lacks it.
    fn indices(&mut self, name: &str) -> Result<Vec<Index>> {
        let Some(map) = self.op.attribute(name) else { return Ok(Vec::new()) };
        map.apply_map(std::iter::repeat_with(|| self.var().map(Index::from)))
    }

    fn exactly<const N: usize>(&mut self, name: &str) -> Result<[Index; N]> {
        self.indices(name)?
            .try_into()
            .ok()
            .with_context(|| format!("its {name} must have {N} {}", if N == 1 { "index" } else { "indices" }))
    }

    fn index(&mut self, name: &str) -> Result<Index> {
        self.exactly(name).map(|[index]| index)
    }

    fn rows(&mut self, name: &str) -> Result<Rows> {
        Ok(Rows { buffer: self.number("buffer")?, first: self.index(name)? })
    }

    fn condition(&mut self) -> Result<Condition> {
        let sides = self.exactly("condition")?;
        Ok(if has(self.op, "equal") { Condition::Equal(sides) } else { Condition::Less(sides) })
    }
}

impl<'c> Reader<'c> {
    pub fn body(&mut self, block: Block<'c>) -> Result<Vec<Statement>, Failure<'c>> {
        let mut statements = Vec::new();
        for op in block.operations() {
            let site = self.site(op);
            let mut read = self.op(op).map_err(|error| op.failure(error))?;
            self.define(op, &read);
            for (body, block) in read.bodies_mut().into_iter().zip(op.blocks()) {
                *body = self.body(block)?;
            }
            statements.push(Statement { site, op: read });
        }
        Ok(statements)
    }

    /// Reads an op without its bodies. The values that it defines get the next numbers.
    fn op(&self, op: Operation<'c>) -> Result<TileOp> {
        let mut operands = Operands { reader: self, op, rest: op.operands().into_iter() };
        let id = self.kernel.names.len();
        Ok(match op.name().strip_prefix("tile.").unwrap_or_default() {
            "index" => {
                let value = operands.index("value")?;
                let table: Option<Vec<i64>> = op.get_optional("table")?;
                TileOp::Index { var: Var::of_value(id, &value, table.as_deref()), value, table }
            }
            "iota" => {
                let extent: usize = op.get("extent")?;
                let step = op.get_optional("step")?.unwrap_or(1);
                ensure!(
                    extent > 0 && extent.is_multiple_of(step),
                    "its extent must be a positive multiple of its step"
                );
                TileOp::Iota(Var::iota(id, extent, step))
            }
            "counter" => TileOp::Counter { id, limits: operands.indices("limits")? },
            "next" => {
                let Meaning::Counter(counter, limits) = operands.next()? else { bail!("needs a counter") };
                ensure!(
                    op.results().len() == limits.len(),
                    "must name the counter's {} digits",
                    limits.len()
                );
                TileOp::Next {
                    counter: *counter,
                    vars: (id..).zip(limits).map(|(id, limit)| Var::digit(id, limit)).collect(),
                }
            }
            "for" => {
                expect_types(op.blocks()[0], &["index"])?;
                let bounds = operands.exactly("bounds")?;
                TileOp::For {
                    var: Var::of_loop(id, &bounds[0], &bounds[1], &bounds[2]),
                    bounds,
                    body: Vec::new(),
                }
            }
            "if" => TileOp::If { condition: operands.condition()?, then: Vec::new(), otherwise: Vec::new() },
            "acquire" => TileOp::Acquire(operands.number("pipeline")?),
            "commit" => TileOp::Commit(operands.number("pipeline")?),
            "wait" => {
                TileOp::Wait { pipeline: operands.number("pipeline")?, pending: op.get_optional("pending")? }
            }
            "release" => {
                TileOp::Release { pipeline: operands.number("pipeline")?, previous: has(op, "previous") }
            }
            "advance" => {
                TileOp::Advance { pipeline: operands.number("pipeline")?, by: operands.index("by")? }
            }
            "drain" => TileOp::Drain(operands.number("pipeline")?),
            "barrier" => TileOp::Barrier,
            "ordered" => TileOp::Ordered(Vec::new()),
            "load" => TileOp::Load(Load {
                view: operands.number("view")?,
                at: operands.indices("at")?,
                offsets: operands.indices("offsets")?,
                to: operands.rows("row")?,
                pipeline: operands.number("pipeline")?,
            }),
            "copy_async" => TileOp::CopyAsync(CopyAsync {
                view: operands.number("view")?,
                at: operands.indices("at")?,
                buffer: operands.number("buffer")?,
                over: [operands.var()?, operands.var()?],
                guard: has(op, "condition").then(|| operands.condition()).transpose()?,
            }),
            "apply" => TileOp::Apply(Apply {
                prologue: operands.number("prologue")?,
                at: operands.exactly("at")?,
                to: operands.rows("row")?,
                rows: op.get("rows")?,
            }),
            "accumulator" => {
                let (ty, shape) = matrix(op)?;
                let unit = keyword(op, "unit")?.context("needs a unit")?;
                TileOp::Accumulator(Accumulator {
                    id,
                    unit,
                    shape,
                    element: ty.element,
                    zeroed: has(op, "zeroed"),
                })
            }
            "mma" => TileOp::Mma(Mma {
                accumulator: operands.accumulator()?,
                operands: [operands.rows("a_row")?, operands.rows("b_row")?],
                overwrite: has(op, "overwrite"),
            }),
            "mma_group" => TileOp::MmaGroup(Vec::new()),
            "mma_wait" => TileOp::MmaWait(op.get("pending")?),
            "promote" => TileOp::Promote {
                partial: operands.accumulator()?,
                total: operands.accumulator()?,
                row: op.get("row")?,
            },
            "shift" => {
                let accumulator = operands.accumulator()?;
                TileOp::Shift { accumulator, taken: accumulator.part(id, op.get("columns")?) }
            }
            "send" => TileOp::Send { accumulator: operands.accumulator()?, slices: op.get("slices")? },
            "receive" => {
                let sent = operands.accumulator()?;
                let slices = self.slices.get(&sent.id).context("needs an accumulator that has been sent")?;
                TileOp::Receive { sent, slice: sent.slice(id, (*slices).max(1)) }
            }
            "output" => TileOp::Output(Output {
                id,
                epilogue: operands.number("epilogue")?,
                at: operands.indices("at")?,
                over: [operands.var()?, operands.var()?],
                via: (operands.rest.len() > 0).then(|| operands.number("pipeline")).transpose()?,
            }),
            "store" => {
                TileOp::Store { accumulator: operands.accumulator()?, output: operands.number("output")? }
            }
            "keep" => TileOp::Keep {
                accumulator: operands.accumulator()?,
                output: operands.number("output")?,
                to: operands.rows("row")?,
            },
            "hold" => {
                TileOp::Hold { accumulator: operands.accumulator()?, output: operands.number("output")? }
            }
            "publish" => TileOp::Publish,
            "total" => TileOp::Total { epilogue: operands.number("epilogue")?, at: operands.indices("at")? },
            _ => bail!("cannot stand in a role"),
        })
    }

    /// Records the values that an op defines.
    fn define(&mut self, op: Operation<'c>, read: &TileOp) {
        let meanings = match read {
            TileOp::Index { var, .. } | TileOp::Iota(var) => vec![Meaning::Var(*var)],
            TileOp::Counter { id, limits } => vec![Meaning::Counter(*id, limits.clone())],
            TileOp::Next { vars, .. } => vars.iter().copied().map(Meaning::Var).collect_vec(),
            TileOp::Accumulator(defined)
            | TileOp::Shift { taken: defined, .. }
            | TileOp::Receive { slice: defined, .. } => {
                vec![Meaning::Accumulator(*defined)]
            }
            TileOp::Output(output) => vec![Meaning::Number(output.id)],
            TileOp::For { var, .. } => {
                self.kernel.name(&argument_name(op, 0));
                self.meanings.insert(op.blocks()[0].arguments()[0], Meaning::Var(*var));
                return;
            }
            TileOp::Send { accumulator, slices } => {
                self.slices.insert(accumulator.id, *slices);
                return;
            }
            _ => return,
        };
        for (position, (result, meaning)) in op.results().into_iter().zip(meanings).enumerate() {
            self.kernel.name(&result_name(op, position));
            self.meanings.insert(result, meaning);
        }
    }
}
