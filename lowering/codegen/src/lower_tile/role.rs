//! A role's ops, each handed to its pattern.

use super::instructions::Fragment;
use super::pipeline::Ring;
use super::store::{Destination, Held, Largest, Store, Totals};
use super::{Indices, TileGenerator, instructions, warp_mma};
use crate::kernel::{Kernel, Pointer, Val, Variable};
use convoy_semantics::ElementType::{F32, I8, I32};
use convoy_semantics::Predicate;
use convoy_tile::{Accumulator, Epilogue, Output, Role, RoleKind, Statement, TileOp, Unit, Var, WarpTile};
use itertools::Itertools;
use std::collections::HashMap;

/// The registers that a thread may fill during the main loop, even if three warpgroups share a multiprocessor.
const HELD_REGISTERS: usize = 96;

/// A role that is being written.
pub struct Lowering<'a, 'k> {
    pub k: Kernel<'k>,
    pub generator: &'a TileGenerator<'a>,
    pub role: &'a Role,
    buffers: &'a [Pointer<'k>],
    /// The thread's warp among the role's.
    pub warp: Val<'k>,
    pub shared: Pointer<'k>,
    pub indices: Indices<'k>,
    pub rings: Vec<Ring<'k>>,
    /// Each counter's digits, with their limits.
    counters: HashMap<usize, Vec<(Variable<'k>, Val<'k>)>>,
    /// For each of a warp's fragments, the thread's share of it.
    accumulators: HashMap<usize, Vec<Vec<Variable<'k>>>>,
    stores: HashMap<usize, Store<'a, 'k>>,
    /// For each transient that is held.
    held: HashMap<usize, Held<'k>>,
    /// For each epilogue with reductions.
    totals: HashMap<usize, Totals<'a, 'k>>,
    /// For `tile.amax`.
    largest: Option<Largest<'a, 'k>>,
}

impl<'a, 'k> Lowering<'a, 'k> {
    pub fn new(
        generator: &'a TileGenerator<'a>,
        buffers: &'a [Pointer<'k>],
        role: &'a Role,
        warp: Val<'k>,
    ) -> Self {
        let k = warp.kernel();
        let kernel = generator.kernel;
        let mut indices = Indices::new(k);
        indices.set(kernel.grid.block(), k.block());
        indices.set(kernel.grid.started(), k.blocks());
        if let RoleKind::Consumer(warpgroup) = role.kind {
            indices.set(warpgroup, warp / 4);
        }
        let reduces =
            |output: &&Output| role.kind != RoleKind::Producer && generator.totals_width(output) > 0;
        let totals =
            kernel.outputs().filter(reduces).map(|it| (it.epilogue, Totals::new(k, kernel.staging(it))));
        let amax = kernel.amax.as_ref().filter(|_| role.kind != RoleKind::Producer);
        Self {
            k,
            generator,
            role,
            buffers,
            warp,
            shared: k.shared_memory(I8),
            indices,
            rings: (0..kernel.pipelines.len()).map(|pipeline| Ring::new(k, generator, pipeline)).collect(),
            counters: HashMap::new(),
            accumulators: HashMap::new(),
            stores: HashMap::new(),
            held: HashMap::new(),
            totals: totals.collect(),
            largest: amax
                .map(|amax| Largest { formula: &amax.formula, so_far: k.variable(k.constant(F32, 0)) }),
        }
    }

    pub fn role(mut self) {
        if Statement::all(&self.role.body).iter().any(|statement| matches!(statement.op, TileOp::Ordered(_)))
        {
            self.k.when((self.warp / 4).equals(self.role.kind.agents() - 1), || self.end_turn());
        }
        self.body(&self.role.body);
        if let Some((largest, amax)) = self.largest.zip(self.generator.kernel.amax.as_ref()) {
            let warps = self.k.blocks() * self.role.kind.warps();
            largest.finish(self.workspace()[0] + self.generator.classes(), warps, self.tensor(amax.result));
        }
    }

    fn body(&mut self, body: &'a [Statement]) {
        body.iter().for_each(|statement| self.op(&statement.op));
    }

    fn op(&mut self, op: &'a TileOp) {
        let k = self.k;
        match op {
            TileOp::Index { var, value, table } => {
                let value = self.indices.value(value);
                self.indices.set(*var, table.as_ref().map_or(value, |table| look_up(table, value)));
            }
            TileOp::Iota(_) => {}
            TileOp::Counter { id, limits } => {
                let digits = limits.iter().map(|limit| (k.variable(k.i32(0)), self.indices.value(limit)));
                self.counters.insert(*id, digits.collect());
            }
            TileOp::Next { counter, vars } => self.count(*counter, vars),
            TileOp::For { var, bounds, body } => {
                let [from, to, step] = bounds.each_ref().map(|bound| self.indices.value(bound));
                k.for_rolled(from, to, step, |value| {
                    self.indices.set(*var, value);
                    self.body(body);
                });
            }
            TileOp::If { condition, then, otherwise } => {
                k.either(self.indices.holds(condition), |holds| {
                    self.body(if holds { then } else { otherwise })
                });
            }
            TileOp::Acquire(pipeline) => self.rings[*pipeline].acquire(),
            TileOp::Commit(pipeline) => self.rings[*pipeline].commit(),
            TileOp::Wait { pipeline, pending } => self.rings[*pipeline].wait(*pending),
            TileOp::Release { pipeline, previous } => self.rings[*pipeline].release(*previous),
            TileOp::Advance { pipeline, by } => {
                self.rings[*pipeline].advance((by.as_constant() != Some(1)).then(|| self.indices.value(by)));
            }
            TileOp::Drain(pipeline) => self.rings[*pipeline].drain(),
            TileOp::Barrier => k.sync_block(),
            TileOp::Ordered(body) => {
                instructions::wait_at(self.warp / 4 + 1, 256);
                self.body(body);
                self.end_turn();
            }
            TileOp::Load(load) => self.load(load),
            TileOp::CopyAsync(copy) => self.copy_async(copy),
            TileOp::Apply(apply) => self.apply(apply),
            TileOp::Accumulator(accumulator) => {
                let zero = k.constant(accumulator.element, 0);
                let is_pinned = accumulator.zeroed && accumulator.unit == Unit::Wgmma;
                let tile = self.warp_tile(accumulator);
                let fragment = |_| {
                    (0..tile.columns / 2)
                        .map(|_| if is_pinned { instructions::pin(zero) } else { zero })
                        .collect()
                };
                self.define(accumulator, (0..tile.fragments).map(fragment).collect());
            }
            TileOp::Mma(mma) => {
                let atom = self.generator.kernel.atom(mma).expect("the kernel is verified");
                let mut values = self.values(&mma.accumulator);
                self.warp_mma(atom, mma, &mut values);
                self.assign(&mma.accumulator, &values);
            }
            TileOp::MmaGroup(body) => instructions::in_group(k, || self.wgmmas(body)),
            TileOp::MmaWait(pending) => instructions::wait_for_groups(k, *pending),
            TileOp::Promote { partial, total, row } => self.promote(partial, total, *row),
            TileOp::Shift { accumulator, taken } => self.shift(accumulator, taken),
            TileOp::Send { accumulator, slices } => self.send(accumulator, *slices),
            TileOp::Receive { slice, .. } => self.define(slice, self.receive(slice)),
            TileOp::Output(output) => {
                self.stores.insert(output.id, self.begin_store(output));
            }
            TileOp::Store { accumulator, output } => {
                let totals = self.totals.get(&self.generator.kernel.output(*output).epilogue);
                self.stores[output].finish(&self.settled(accumulator), totals);
            }
            TileOp::Keep { accumulator, output, to } => self.keep(accumulator, &self.stores[output], to),
            TileOp::Hold { accumulator, output } => {
                let kernel = self.generator.kernel;
                let values = self.stores[output].finish_held(&self.settled(accumulator));
                self.held.insert(kernel.epilogues[kernel.output(*output).epilogue].result, values);
            }
            TileOp::Publish => self.publish(),
            TileOp::Total { epilogue, at } => self.total(&self.totals[epilogue], *epilogue, at),
        }
    }

    /// The multiplications of a group. An accumulator stays packed from one to the next, which spares thousands of ops.
    fn wgmmas(&self, group: &[Statement]) {
        let products =
            group.iter().filter_map(|it| if let TileOp::Mma(mma) = &it.op { Some(mma) } else { None });
        for run in products.collect_vec().chunk_by(|one, next| one.accumulator.id == next.accumulator.id) {
            let accumulator = &run[0].accumulator;
            let mut fragments =
                self.values(accumulator).iter().map(|values| Fragment::pack(values)).collect_vec();
            run.iter().for_each(|mma| self.wgmma(mma, &mut fragments));
            self.assign(accumulator, &fragments.iter().map(Fragment::unpack).collect_vec());
        }
    }

    fn count(&mut self, counter: usize, vars: &[Var]) {
        let mut carry = self.k.i32(1);
        for (&var, &(digit, limit)) in vars.iter().zip(&self.counters[&counter]).rev() {
            self.indices.set(var, digit.get());
            let next = digit.get() + carry;
            let wraps = next.compare(Predicate::Ge, limit);
            digit.set(wraps.select(next.like(0), next));
            carry = wraps.to(I32);
        }
    }

    /// Lets the next warpgroup into `tile.ordered`. Each has a named barrier of its own, from 1 up.
    fn end_turn(&self) {
        instructions::pass((self.warp / 4 + 1) % self.role.kind.agents() + 1, 256);
    }

    /// The pointer to an operand or a result.
    pub fn tensor(&self, position: usize) -> Pointer<'k> {
        let kernel = self.generator.kernel;
        let is_result = position >= kernel.operands;
        self.buffers[position + if is_result { self.workspace().len() } else { 0 }]
    }

    /// The semaphores and the totals, if it has them.
    pub fn workspace(&self) -> &'a [Pointer<'k>] {
        let kernel = self.generator.kernel;
        &self.buffers[kernel.operands..][..self.buffers.len() - kernel.tensors.len()]
    }

    pub fn warp_tile(&self, accumulator: &Accumulator) -> WarpTile {
        WarpTile::of(self.role.kind, accumulator.shape)
    }

    /// The warp's first row and column in an accumulator.
    pub fn corner(&self, tile: WarpTile) -> [Val<'k>; 2] {
        match self.role.kind {
            RoleKind::Block([_, across]) => {
                [self.warp / across * (16 * tile.fragments), self.warp % across * tile.columns]
            }
            _ => [self.warp % 4 * 16, self.k.i32(0)],
        }
    }

    fn define(&mut self, accumulator: &Accumulator, values: Vec<Vec<Val<'k>>>) {
        let fragment = |values: Vec<_>| values.into_iter().map(|value| self.k.variable(value)).collect();
        self.accumulators.insert(accumulator.id, values.into_iter().map(fragment).collect());
    }

    fn assign(&self, accumulator: &Accumulator, values: &[Vec<Val<'k>>]) {
        let variables = self.accumulators[&accumulator.id].iter().flatten();
        variables.zip(values.concat()).for_each(|(variable, value)| variable.set(value));
    }

    /// Each sum is pinned, or LLVM might put it off until the next `wgmma` has the partial sums' registers.
    fn promote(&self, partial: &Accumulator, total: &Accumulator, row: usize) {
        let totals = self.accumulators[&total.id][row / 64..].iter().flatten();
        for (total, term) in totals.zip(self.settled(partial).concat()) {
            total.update(|sum| instructions::pin(instructions::pin(sum) + term));
        }
    }

    /// A fragment's values go by columns, so no thread needs another's.
    fn shift(&mut self, accumulator: &Accumulator, taken: &Accumulator) {
        let zero = self.k.constant(accumulator.element, 0);
        let count = taken.shape[1] / 2;
        let fragments = self.settled(accumulator);
        let moved = |values: &Vec<Val<'k>>| {
            let kept = values[count..].iter().copied().map(instructions::copy);
            kept.pad_using(values.len(), |_| instructions::pin(zero)).collect()
        };
        self.assign(accumulator, &fragments.iter().map(moved).collect_vec());
        self.define(taken, fragments.iter().map(|values| values[..count].to_vec()).collect());
    }

    fn values(&self, accumulator: &Accumulator) -> Vec<Vec<Val<'k>>> {
        let fragment =
            |variables: &Vec<Variable<'k>>| variables.iter().map(|variable| variable.get()).collect();
        self.accumulators[&accumulator.id].iter().map(fragment).collect()
    }

    /// An accumulator's values when all multiplications have ended, each in the thread that its fragment has it in.
    pub fn settled(&self, accumulator: &Accumulator) -> Vec<Vec<Val<'k>>> {
        let settle = |value| match accumulator.unit {
            Unit::Wgmma => instructions::pin(value),
            Unit::MmaSync => value,
            Unit::Fma => warp_mma::unswap(value),
        };
        self.values(accumulator).into_iter().map(|values| values.into_iter().map(settle).collect()).collect()
    }

    /// The first warp's staging.
    pub fn staging(&self, output: &Output) -> Pointer<'k> {
        let memory = &self.generator.memory;
        self.shared + output.via.map_or(memory.staging[0], |pipeline| memory.stages[pipeline][0])
    }

    /// What a consumer's accumulators leave of the registers that any number of warpgroups have for them.
    fn spare_registers(&self) -> usize {
        let sizes = Statement::all(&self.role.body).into_iter().filter_map(|statement| match &statement.op {
            TileOp::Accumulator(accumulator) => Some(self.warp_tile(accumulator)),
            _ => None,
        });
        let sizes = sizes.map(|tile| tile.fragments * tile.columns / 2);
        let is_consumer = matches!(self.role.kind, RoleKind::Consumer(_));
        if is_consumer { HELD_REGISTERS.saturating_sub(sizes.sum()) } else { 0 }
    }

    fn begin_store(&self, output: &'a Output) -> Store<'a, 'k> {
        let kernel = self.generator.kernel;
        let staging = kernel.staging(output);
        let Epilogue { operands, result, held, .. } = staging.epilogue;
        let place = |&tensor: &usize| match kernel.is_transient(tensor) {
            true => (self.shared, None),
            false => (self.tensor(tensor), self.generator.pitches[tensor]),
        };
        let stored = Some(result).filter(|&&result| !kernel.is_transient(result));
        let destination = Destination {
            staging,
            output,
            tensors: operands.iter().chain(stored).map(place).collect(),
            plateaus: &self.generator.plateaus[output.epilogue],
            spare_registers: self.spare_registers(),
        };
        let own = self.staging(output) + self.warp * self.generator.memory.staging[1];
        let mut store = Store::begin(destination, self.indices.clone(), self.corner(staging.warp), own);
        let is_measured = self.generator.kernel.amax.iter().any(|amax| amax.epilogue == output.epilogue);
        store.largest = self.largest.filter(|_| is_measured);
        held.iter().for_each(|&operand| store.take(operand, self.held[&operands[operand]].clone()));
        store
    }
}

fn look_up<'k>(table: &[i64], at: Val<'k>) -> Val<'k> {
    let changes = (1..table.len()).filter(|&position| table[position] != table[position - 1]);
    changes.fold(at.like(table[0]), |found, position| at.below(position).select(found, table[position]))
}
