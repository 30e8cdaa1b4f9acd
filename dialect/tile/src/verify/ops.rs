//! The rules for a role's ops.

use super::LARGEST;
use crate::*;
use anyhow::{Context, Result, bail, ensure};
use convoy_bundle::PIECE;
use itertools::{Itertools, izip};

/// What a thread needs beside its accumulators.
const SPARE_REGISTERS: usize = 32;

pub(super) fn verify(kernel: &Kernel, role: &Role) -> Result<(), Fault> {
    let iotas = kernel.ops().filter_map(|op| if let TileOp::Iota(var) = op { Some(*var) } else { None });
    Verifier { kernel, role, iotas: iotas.collect() }.body(&role.body, None)
}

pub(super) struct Verifier<'a> {
    pub(super) kernel: &'a Kernel,
    role: &'a Role,
    iotas: Vec<Var>,
}

impl Kernel {
    /// The instruction that a multiplication takes.
    pub fn atom(&self, mma: &Mma) -> Result<Atom> {
        Atom::of(mma.accumulator.unit, self.buffers[mma.operands[0].buffer].element)
    }
}

impl Verifier<'_> {
    fn body(&self, body: &[Statement], parent: Option<&TileOp>) -> Result<(), Fault> {
        for (position, Statement { site, op }) in body.iter().enumerate() {
            if let TileOp::Output(output) = op {
                site.blame(self.held_before(output, &body[..position]))?;
            }
            site.blame(
                self.placement(op, parent).and_then(|()| self.indices(op)).and_then(|()| self.op(op)),
            )?;
            op.bodies().into_iter().try_for_each(|nested| self.body(nested, Some(op)))?;
        }
        Ok(())
    }

    /// Whether the op may stand in this role, and directly in this parent.
    fn placement(&self, op: &TileOp, parent: Option<&TileOp>) -> Result<()> {
        use TileOp::*;
        let roles: &[&str] = match op {
            Index { .. } | Iota(_) | Counter { .. } | Next { .. } | For { .. } | If { .. } => &[],
            Acquire(_) | Load(_) => &["producer"],
            Commit(_) => &["producer", "block"],
            CopyAsync(_) | Drain(_) | Barrier => &["block"],
            Wait { .. } | Advance { .. } | Accumulator(_) | Mma(_) | Output(_) | Store { .. } => {
                &["consumer", "block"]
            }
            Promote { .. } => &["consumer"],
            Release { .. } | Ordered(_) | MmaGroup(_) | MmaWait(_) => &["consumer"],
            Apply(_) | Keep { .. } | Hold { .. } | Publish => &["consumer"],
            Shift { .. } | Send { .. } | Receive { .. } | Total { .. } => &["consumer"],
        };
        let own = self.role.kind.into();
        ensure!(
            roles.is_empty() || roles.contains(&own),
            "belongs in a {} role, not in a {own}",
            roles.join(" or a ")
        );
        let is_grouped = matches!(parent, Some(MmaGroup(_)));
        match op {
            Mma(mma) if mma.accumulator.unit == Unit::Wgmma => {
                ensure!(is_grouped, "a wgmma needs a tile.mma_group")
            }
            Total { .. } => {
                ensure!(parent.is_none(), "must stand directly in its role, which all warps then reach")
            }
            _ => ensure!(!is_grouped, "a tile.mma_group holds only tile.mma"),
        }
        Ok(())
    }

    fn indices(&self, op: &TileOp) -> Result<()> {
        let (spread, over): (&[Index], &[Var]) = match op {
            TileOp::CopyAsync(copy) => (&copy.at, &copy.over),
            TileOp::Output(output) => (&output.at, &output.over),
            _ => (&[], &[]),
        };
        ensure!(
            over.iter().all(|var| self.iotas.contains(var)) && over.iter().all_unique(),
            "must run over two iotas"
        );
        for (position, index) in op.indices().into_iter().enumerate() {
            let is_stray =
                |var: &Var| self.iotas.contains(var) && !(position < spread.len() && over.contains(var));
            if let Some(var) = index.vars().into_iter().find(is_stray) {
                bail!("uses the iota {} outside coordinates that run over it", self.kernel.names[var.id]);
            }
            verify_range(index)?;
        }
        Ok(())
    }

    fn op(&self, op: &TileOp) -> Result<()> {
        match op {
            TileOp::Index { value, table: Some(table), .. } => {
                ensure!(value.is_below(table.len()), "may look outside its table of {}", table.len());
                table.iter().try_for_each(|&entry| verify_range(&entry.into()))?;
            }
            TileOp::For { bounds: [_, to, step], .. } => {
                ensure!(step.least() > 0, "its step must be positive");
                verify_range(&(to + step))?;
            }
            TileOp::Advance { by, .. } => {
                ensure!(by.is_below(1 << 30), "must go forward, by under 2^30 stages")
            }
            TileOp::Wait { pipeline, pending } => {
                let counts = self.kernel.pipelines[*pipeline].engine == Engine::CpAsync;
                ensure!(
                    pending.is_some() == counts,
                    "has 'pending' if, and only if, cp.async fills the pipeline"
                );
                ensure!(pending.is_none_or(|pending| pending < 32), "leaves under 32 stages pending");
            }
            TileOp::MmaWait(pending) => ensure!(*pending < 8, "leaves under 8 groups pending"),
            TileOp::Ordered(_) => {
                ensure!(self.role.kind.agents() > 1, "needs several warpgroups to take turns")
            }
            TileOp::Load(load) => self.load(load)?,
            TileOp::CopyAsync(copy) => self.copy(copy)?,
            TileOp::Apply(apply) => self.apply(apply)?,
            TileOp::Accumulator(accumulator) => self.accumulator(accumulator)?,
            TileOp::Mma(mma) => self.mma(mma)?,
            TileOp::Promote { partial, total, row } => {
                let [rows, columns] = partial.shape;
                ensure!(
                    partial.id != total.id && partial.element == total.element && columns == total.shape[1],
                    "needs two accumulators of one type and one N"
                );
                ensure!(
                    row.is_multiple_of(64) && row.saturating_add(rows) <= total.shape[0],
                    "needs a row that is a multiple of 64, with {rows} of the {} rows from there on",
                    total.shape[0]
                );
            }
            TileOp::Shift { accumulator, taken } => {
                let [all, some] = [accumulator, taken].map(|it| it.shape[1]);
                ensure!(some <= all, "takes {some} columns of {all}");
                self.warp_tile(taken.shape)?;
            }
            TileOp::Send { accumulator, slices } => {
                let blocks = self.kernel.grid.cluster.context("needs a cluster")?;
                ensure!((1..=blocks).contains(slices), "has {slices} slices for {blocks} blocks");
                ensure!(
                    accumulator.shape[1].is_multiple_of(8 * slices),
                    "a slice needs a multiple of 8 columns"
                );
            }
            TileOp::Output(output) => self.output(output)?,
            TileOp::Store { accumulator, output } => {
                let result = self.store(accumulator, *output)?.result;
                let name = &self.kernel.named_tensor(result).0;
                ensure!(
                    !self.kernel.is_transient(result),
                    "{name} is a transient, and so needs tile.keep or tile.hold"
                );
            }
            TileOp::Keep { accumulator, output, to } => self.keep(accumulator, *output, to)?,
            TileOp::Hold { accumulator, output } => self.hold(accumulator, *output)?,
            TileOp::Total { epilogue, at } => {
                let epilogue = &self.kernel.epilogues[*epilogue];
                ensure!(!epilogue.reductions.is_empty(), "{} has no reduction", epilogue.name);
                let columns = epilogue.sizes.len() - self.row_dims(epilogue);
                ensure!(at.len() == columns, "has {} coordinates, but a column has {columns}", at.len());
            }
            _ => {}
        }
        Ok(())
    }

    /// The view that an op reads into a buffer.
    fn source(&self, view: usize, at: &[Index], buffer: &Buffer) -> Result<&View> {
        let view = &self.kernel.views[view];
        let element = self.kernel.tensor(view.tensor).element;
        ensure!(
            at.len() == view.sizes.len(),
            "has {} coordinates, but {} has {}",
            at.len(),
            view.name,
            view.sizes.len()
        );
        ensure!(
            element == buffer.element,
            "{} holds {element}, but {} holds {}",
            view.name,
            buffer.name,
            buffer.element
        );
        let piece = PIECE / element.bytes();
        ensure!(at[at.len() - 1].is_multiple_of(piece), "its last coordinate must be a multiple of {piece}");
        Ok(view)
    }

    fn load(&self, load: &Load) -> Result<()> {
        let buffer = &self.kernel.buffers[load.to.buffer];
        let view = self.source(load.view, &load.at, buffer)?;
        let [lines, length] = view.box_shape().with_context(|| format!("{} has no box", view.name))?;
        ensure!(
            buffer.pipeline.is_none_or(|own| own == load.pipeline),
            "{} is in another pipeline",
            buffer.name
        );
        let dimensions = view.windows.len();
        ensure!(
            load.offsets.len() == dimensions,
            "has {} offsets, but needs {dimensions}",
            load.offsets.len()
        );
        let range = Windows::range(dimensions) as usize;
        ensure!(
            load.offsets.iter().all(|offset| offset.is_below(range)),
            "its offsets must be in 0..{range}"
        );

        let line = length * buffer.element.bytes();
        ensure!(
            Some(line) == buffer.swizzle,
            "the box has lines of {line} bytes, which is not the swizzle of {}",
            buffer.name
        );
        ensure!(
            !buffer.transposed || lines == buffer.k,
            "the box has {lines} lines, but {} has {}",
            buffer.name,
            buffer.k
        );
        let [rows, multiple] = if buffer.transposed { [length; 2] } else { [lines, 128 / line] };
        self.rows(&load.to, rows, multiple)
    }

    pub(super) fn rows(&self, Rows { buffer, first }: &Rows, count: usize, multiple: usize) -> Result<()> {
        let Buffer { name, rows, .. } = &self.kernel.buffers[*buffer];
        ensure!(
            first.is_below((rows + 1).saturating_sub(count)),
            "takes rows {} to {} of {name}, which has {rows}",
            first.least(),
            first.most() + count as i64 - 1
        );
        ensure!(first.is_multiple_of(multiple), "must start at a multiple of {multiple} rows of {name}");
        Ok(())
    }

    fn copy(&self, copy: &CopyAsync) -> Result<()> {
        let buffer = &self.kernel.buffers[copy.buffer];
        let view = self.source(copy.view, &copy.at, buffer)?;
        let piece = PIECE / buffer.element.bytes();
        ensure!(
            view.sizes[view.sizes.len() - 1].is_multiple_of(piece),
            "{} needs lines of whole pieces",
            view.name
        );
        let mixes =
            |at: &Index| at.terms().iter().any(|(term, _)| copy.over.iter().all(|&var| term.uses(var)));
        ensure!(!copy.at.iter().any(mixes), "cannot divide a sum of both iotas");
        let steps = if buffer.transposed { [piece, 1] } else { [1, piece] };
        for (var, size, step) in izip!(copy.over, [buffer.rows, buffer.k], steps) {
            ensure!(
                var == Var::iota(var.id, size, step),
                "{} must be an iota of {size} with step {step}",
                self.kernel.names[var.id]
            );
        }
        Ok(())
    }

    /// Refuses a shape that the role's warps cannot share.
    fn warp_tile(&self, shape: [usize; 2]) -> Result<WarpTile> {
        let [rows, columns] = match self.role.kind {
            RoleKind::Block(warps) => warps.map(|count| 16 * count),
            _ => [64, 8],
        };
        ensure!(
            (1..=512).contains(&shape[0]) && shape[0].is_multiple_of(rows),
            "M is {}, but must be a multiple of {rows} up to 512",
            shape[0]
        );
        ensure!(
            (1..=256).contains(&shape[1]) && shape[1].is_multiple_of(columns),
            "N is {}, but must be a multiple of {columns} up to 256",
            shape[1]
        );
        Ok(WarpTile::of(self.role.kind, shape))
    }

    fn accumulator(&self, accumulator: &Accumulator) -> Result<()> {
        let Accumulator { unit, shape, element, .. } = *accumulator;
        ensure!(
            (unit == Unit::Wgmma) == self.kernel.needs_hopper(),
            "a consumer has wgmma, and a block mma_sync or fma"
        );
        ensure!(element.accumulator() == element && element.bytes() >= 4, "nothing accumulates in {element}");
        let needed = self.warp_tile(shape)?.per_thread() * element.bytes() / 4;
        let room = self.kernel.registers(self.role).saturating_sub(SPARE_REGISTERS);
        ensure!(needed <= room, "takes {needed} registers of a thread, which can spare {room}");
        Ok(())
    }

    fn mma(&self, mma: &Mma) -> Result<()> {
        let [a, b] = mma.operands.each_ref().map(|rows| &self.kernel.buffers[rows.buffer]);
        ensure!(
            a.element.multiplies(b.element) && a.k == b.k,
            "{} and {} differ in their type or their K",
            a.name,
            b.name
        );
        let atom = self.kernel.atom(mma)?;
        let Accumulator { shape, element, .. } = mma.accumulator;
        ensure!(
            a.element.accumulator() == element,
            "{} accumulates in {}, not {element}",
            a.element,
            a.element.accumulator()
        );
        ensure!(atom.unit == Unit::Wgmma || !mma.overwrite, "only wgmma overwrites");
        ensure!(
            a.element.is_float() || shape[1].is_multiple_of(16),
            "{} needs an N that is a multiple of 16",
            a.element
        );
        for (rows, buffer, count) in izip!(&mma.operands, [a, b], shape) {
            ensure!(atom.transposes || !buffer.transposed, "{} cannot transpose {}", atom.unit, a.element);
            let multiple = match buffer.swizzle {
                Some(swizzle) if buffer.transposed => swizzle / a.element.bytes(),
                Some(_) => 1,
                None => 16,
            };
            ensure!(
                count.is_multiple_of(multiple),
                "must take a multiple of {multiple} rows of {}",
                buffer.name
            );
            self.rows(rows, count, multiple)?;
        }
        Ok(())
    }

    fn row_dims(&self, epilogue: &Epilogue) -> usize {
        epilogue.row_dims(self.kernel.tensor(epilogue.result)).expect("the epilogue is verified")
    }

    fn output(&self, output: &Output) -> Result<()> {
        let Output { at, over: [row, column], .. } = output;
        let epilogue = &self.kernel.epilogues[output.epilogue];
        ensure!(
            at.len() == epilogue.sizes.len(),
            "has {} coordinates, but {} has {}",
            at.len(),
            epilogue.name,
            epilogue.sizes.len()
        );
        ensure!(output.over.iter().all(|var| var.multiple == 1), "its iotas must have step 1");
        ensure!(
            output.via.is_none() || !self.kernel.needs_hopper(),
            "only a block role can borrow a pipeline's memory"
        );
        let warp = self.warp_tile(output.shape())?;
        self.kernel.staging(output).validate()?;

        let [row_name, column_name] = output.over.map(|var| &self.kernel.names[var.id]);
        let (last, outer) = at.split_last().context("needs coordinates")?;
        let first = last.start_of(*column).filter(|_| !outer.iter().any(|index| index.uses(*column)));
        let first = first
            .with_context(|| format!("must add {column_name} to its last coordinate, and to no other"))?;
        ensure!(
            first.least() >= 0 && first.is_multiple_of(warp.columns),
            "its first column must be a multiple of {}",
            warp.columns
        );
        let columns = &at[self.row_dims(epilogue)..];
        ensure!(
            !columns.iter().any(|index| index.uses(*row)),
            "{row_name} moves along the result's last dimension"
        );
        Ok(())
    }

    /// The epilogue that an accumulator goes through.
    pub(super) fn store(&self, accumulator: &Accumulator, id: usize) -> Result<&Epilogue> {
        let output = self.kernel.output(id);
        let epilogue = &self.kernel.epilogues[output.epilogue];
        ensure!(
            accumulator.shape == output.shape(),
            "the accumulator is {:?}, but the output is {:?}",
            accumulator.shape,
            output.shape()
        );
        let taken = epilogue
            .map
            .as_ref()
            .map_or(self.kernel.tensor(epilogue.result).element, |map| map.formula.arguments[0]);
        let fits =
            taken == accumulator.element || (taken.is_float() && taken.accumulator() == accumulator.element);
        ensure!(fits, "{} takes {taken}, but the accumulator holds {}", epilogue.name, accumulator.element);
        Ok(epilogue)
    }
}

/// Refuses an index that an `i32` may not hold, and one that may divide a negative number.
fn verify_range(index: &Index) -> Result<()> {
    let size = index.least().abs().max(index.most().abs());
    ensure!(size as usize <= LARGEST, "an index may reach {size}, which is past 2^31");
    for (term, _) in index.terms() {
        if let Term::Quotient(dividend, by) | Term::Remainder(dividend, by) = term {
            ensure!(dividend.least() >= 0, "an index may divide {}, which is negative", dividend.least());
            verify_range(dividend)?;
            verify_range(&Index::from(*by))?;
        }
    }
    Ok(())
}
