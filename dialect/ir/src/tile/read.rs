//! Reading a kernel and its declarations.

use super::TileKernel;
use crate::ops::{formula, keyword};
use crate::{Block, Failure, Operation, Value};
use anyhow::{Context, Result, bail, ensure};
use convoy_semantics::{ReduceKind, TensorType};
use convoy_tile::*;
use itertools::{Itertools, izip};
use std::collections::HashMap;

/// What a value in a kernel stands for.
#[derive(Clone)]
pub enum Meaning {
    Var(Var),
    /// A position in one of the kernel's lists, or the number of an output. The value's type says which.
    Number(usize),
    Counter(usize, Vec<Index>),
    Accumulator(Accumulator),
}

pub struct Reader<'c> {
    pub kernel: Kernel,
    ops: Vec<Operation<'c>>,
    pub meanings: HashMap<Value<'c>, Meaning>,
    /// The slices that each accumulator is sent in.
    pub slices: HashMap<usize, usize>,
}

pub fn kernel(op: Operation) -> Result<TileKernel, Failure> {
    let mut reader = Reader::new(op).map_err(|error| op.failure(error))?;
    for inner in op.blocks()[0].operations() {
        let site = reader.site(inner);
        if inner.name() == "tile.role" {
            let (kind, registers) = reader.role(inner).map_err(|error| inner.failure(error))?;
            let body = reader.body(inner.blocks()[0])?;
            reader.kernel.roles.push(Role { site, kind, registers, body });
        } else {
            reader.declaration(inner, site).map_err(|error| inner.failure(error))?;
        }
    }
    Ok(TileKernel { kernel: reader.kernel, ops: reader.ops })
}

/// The name that a value was written with, where `list` is `result_names` or `argument_names`.
fn name_in(op: Operation, list: &str, position: usize) -> String {
    let names: Vec<String> = op.get(list).unwrap_or_default();
    names.into_iter().nth(position).unwrap_or_default()
}

pub fn result_name(op: Operation, position: usize) -> String {
    name_in(op, "result_names", position)
}

pub fn argument_name(op: Operation, position: usize) -> String {
    name_in(op, "argument_names", position)
}

/// Refuses a block that does not take values of these types.
pub fn expect_types(block: Block, types: &[&str]) -> Result<()> {
    let taken = block.arguments().into_iter().map(|argument| argument.ty().to_string()).collect_vec();
    ensure!(taken == types, "its region takes ({}), but must take ({})", taken.join(", "), types.join(", "));
    Ok(())
}

fn declared_type(op: Operation) -> Result<TensorType> {
    op.attribute("type").and_then(|ty| ty.as_type()).context("needs a type")?.tensor()
}

/// The type of a buffer or an accumulator.
pub fn matrix(op: Operation) -> Result<(TensorType, [usize; 2])> {
    let ty = declared_type(op)?;
    let shape = ty.shape.clone().try_into().ok().with_context(|| format!("{ty} is not a matrix"))?;
    Ok((ty, shape))
}

pub fn has(op: Operation, flag: &str) -> bool {
    op.attribute(flag).is_some()
}

impl<'c> Reader<'c> {
    fn new(op: Operation<'c>) -> Result<Self> {
        let types: Vec<_> =
            [op.operands(), op.results()].concat().iter().map(|it| it.ty().tensor()).try_collect()?;
        let operands = op.operands().len();
        let [body, computes] = op.blocks()[..] else { bail!("needs a body and what it computes") };
        expect_types(body, &[vec!["index"; 2], vec!["!tile.tensor"; types.len()]].concat())?;
        ensure!(
            computes.terminator().is_some_and(|last| last.name() == "conv.yield"),
            "'computes' must end with conv.yield"
        );
        let meaning = computes.fusion().context("in 'computes'")?;
        let agrees = meaning.arguments == types[..operands] && meaning.result_types() == types[operands..];
        ensure!(
            agrees && types.len() > operands,
            "'computes' must take the kernel's operands and yield its results"
        );

        let multiple = op.get_optional("multiple")?;
        ensure!(multiple.is_none() || has(op, "persistent"), "only a persistent grid has a multiple");
        let grid = Grid {
            blocks: op.get("blocks")?,
            persistent: has(op, "persistent").then_some(multiple.unwrap_or(1)),
            cluster: op.get_optional("cluster")?,
            occupancy: op.get_optional("occupancy")?.unwrap_or(1),
        };
        let tensors =
            (2..).zip(types).map(|(position, ty)| (Name(argument_name(op, position)), ty)).collect();
        let meanings =
            [grid.block(), grid.started()].map(Meaning::Var).into_iter().chain((0..).map(Meaning::Number));
        Ok(Self {
            kernel: Kernel::new(&op.get::<String>("family")?, grid, tensors, operands),
            ops: vec![op],
            meanings: body.arguments().into_iter().zip(meanings).collect(),
            slices: HashMap::new(),
        })
    }

    pub fn site(&mut self, op: Operation<'c>) -> Site {
        self.ops.push(op);
        Site(self.ops.len() - 1)
    }

    pub fn meaning(&self, value: Value<'c>) -> Result<&Meaning> {
        self.meanings.get(&value).context("uses a value that no tile op before it defines")
    }

    pub fn number(&self, value: Value<'c>) -> Result<usize> {
        let Meaning::Number(number) = self.meaning(value)? else { bail!("cannot use a {}", value.ty()) };
        Ok(*number)
    }

    fn declaration(&mut self, op: Operation<'c>, site: Site) -> Result<()> {
        let name = Name(result_name(op, 0));
        let operands: Vec<_> = op.operands().into_iter().map(|operand| self.number(operand)).collect();
        let operands: Vec<_> = operands.into_iter().try_collect()?;
        let kernel = &mut self.kernel;
        let count = match op.name() {
            "tile.transient" => {
                kernel.transients.push((name, declared_type(op)?));
                kernel.tensors.len() + kernel.transients.len()
            }
            "tile.view" => {
                let [sizes, strides] = ["sizes", "strides"].map(|name| op.get(name));
                let tma_box = op.get_optional("box")?;
                let tensor = operands[0];
                kernel.views.push(View {
                    site,
                    name,
                    tensor,
                    sizes: sizes?,
                    strides: strides?,
                    tma_box,
                    windows: windows(op)?,
                });
                kernel.views.len()
            }
            "tile.pipeline" => {
                let engine = match (&*op.get::<String>("engine")?, op.get_optional("consumers")?) {
                    ("tma", Some(consumers)) => Engine::Tma { consumers },
                    ("cp_async", None) => Engine::CpAsync,
                    _ => bail!("must be 'tma' with consumers, or 'cp_async' without"),
                };
                kernel.pipelines.push(Pipeline { site, name, stages: op.get("stages")?, engine });
                kernel.pipelines.len()
            }
            "tile.buffer" => {
                let (TensorType { element, .. }, [rows, k]) = matrix(op)?;
                let pipeline = operands.first().copied();
                let swizzle = op.get_optional("swizzle")?;
                kernel.buffers.push(Buffer {
                    site,
                    name,
                    pipeline,
                    rows,
                    k,
                    element,
                    transposed: has(op, "transposed"),
                    swizzle,
                });
                kernel.buffers.len()
            }
            "tile.prologue" => {
                let extras = operands[1..].to_vec();
                let types = extras.iter().map(|&extra| kernel.tensor(extra).clone()).collect_vec();
                let map = formula::decode(op, &types)?.context("needs a region")?;
                kernel.prologues.push(Prologue { site, name, tensor: operands[0], operands: extras, map });
                kernel.prologues.len()
            }
            "tile.epilogue" => {
                let extras = operands[1..].to_vec();
                let map = formula::decode(
                    op,
                    &extras.iter().map(|&extra| kernel.tensor(extra).clone()).collect_vec(),
                )?;
                let sizes = op.get("sizes")?;
                kernel.epilogues.push(Epilogue {
                    site,
                    name,
                    result: operands[0],
                    sizes,
                    held: extras.iter().positions(|&extra| kernel.is_transient(extra)).collect(),
                    operands: extras,
                    map,
                    reductions: Vec::new(),
                });
                kernel.epilogues.len()
            }
            "tile.amax" => {
                let formula = formula::decode(op, &[])?.context("needs a region")?.formula;
                let amax = Amax { site, epilogue: operands[0], result: operands[1], formula };
                ensure!(kernel.amax.replace(amax).is_none(), "is the kernel's second");
                return Ok(());
            }
            "tile.reduction" => {
                let kind =
                    keyword(op, "kind")?.filter(|kind| matches!(kind, ReduceKind::Sum | ReduceKind::Mean));
                let is_mean = kind.context("takes sums and means")? == ReduceKind::Mean;
                let formula = formula::decode(op, &[])?.context("needs a region")?.formula;
                kernel.epilogues[operands[0]].reductions.push(Reduction {
                    site,
                    result: operands[1],
                    formula,
                    is_mean,
                });
                return Ok(());
            }
            _ => bail!("cannot stand outside a role"),
        };
        self.meanings.insert(op.result(), Meaning::Number(count - 1));
        Ok(())
    }

    fn role(&mut self, op: Operation<'c>) -> Result<(RoleKind, Option<usize>)> {
        let body = op.blocks()[0];
        let kind =
            match (&*op.get::<String>("kind")?, op.get_optional("warpgroups")?, op.get_optional("warps")?) {
                ("producer", None, None) => RoleKind::Producer,
                ("consumer", Some(count @ 1..), None) => {
                    expect_types(body, &["index"])?;
                    let var = Var::below(self.kernel.name(&argument_name(op, 0)), count);
                    self.meanings.insert(body.arguments()[0], Meaning::Var(var));
                    RoleKind::Consumer(var)
                }
                ("block", None, Some(warps)) => RoleKind::Block(warps),
                _ => bail!("must be a 'producer', a 'consumer' with warpgroups, or a 'block' with warps"),
            };
        Ok((kind, op.get_optional("registers")?))
    }
}

fn windows(op: Operation) -> Result<Vec<Windows>> {
    let [counts, strides] = ["windows", "step"].map(|name| op.get_optional::<Vec<usize>>(name));
    let counts = counts?.unwrap_or_default();
    let strides = strides?.unwrap_or(vec![1; counts.len()]);
    let starts = op.get_optional("start")?.unwrap_or(vec![0; counts.len()]);
    ensure!(
        starts.len() == counts.len() && strides.len() == counts.len(),
        "windows, start and step differ in length"
    );
    Ok(izip!(counts, starts, strides)
        .map(|(count, start, stride)| Windows { count, start, stride })
        .collect())
}
