//! Turning tensor ops into buffers and launches.

mod caching;
pub(crate) mod constants;
pub(crate) mod copies;
mod expansion;
mod library;
mod slot;
mod solver;

pub use expansion::{Expansion, Stage};
pub(crate) use library::Library;
pub use slot::Slot;
pub(crate) use solver::schedule_of;
pub use solver::{Problem, Resolved, Solver};

use crate::kernel::{self, Caching, Generator, Port};
use crate::lower_tile::TileGenerator;
use crate::target::Machine;
use anyhow::Result;
use constants::Constants;
use convoy_bundle::Dispatch;
use convoy_ir::{Builder, Schedule, Value};
use convoy_semantics::{ElementType, Fusion, Op, Pad, ScalarOp, Slice, TensorType, reference};
use copies::{Copies, moved_by};
use itertools::Itertools;
use slot::Storage;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;

/// The most groups that a solver packs into one. No tile is wider, and the zeros between them grow with the square.
pub(crate) const LARGEST_PACK: usize = 256;

/// The kernels of a module.
pub(crate) struct Kernels<'c> {
    pub(crate) machine: Machine,
    pub(crate) library: &'static dyn Library,
    /// Where their code goes, unless only the steps are wanted.
    pub(crate) module: Option<Builder<'c>>,
    pub(crate) symbols: RefCell<HashSet<String>>,
    pub(crate) constants: Constants<'c>,
    /// The launches that only copy, if anyone wants to know.
    pub(crate) copies: Option<Copies<'c>>,
    /// Whether the last launch that streamed a large tensor went through it from the end.
    pub(crate) was_reversed: Cell<bool>,
}

impl Kernels<'_> {
    /// One that generates no code and counts no copies.
    pub(crate) fn new(machine: Machine, library: &'static dyn Library) -> Self {
        Self {
            machine,
            library,
            module: None,
            symbols: Default::default(),
            constants: Default::default(),
            copies: None,
            was_reversed: Cell::new(false),
        }
    }
}

/// A place to add steps to a program or a candidate. Ops that only rearrange constants are computed at once, so
/// a solver packs its filter in one way, whether that is a constant or not.
#[derive(Clone, Copy)]
pub struct Plan<'a, 'c> {
    pub(crate) kernels: &'a Kernels<'c>,
    pub(crate) builder: Builder<'c>,
    /// For each result of the op that is being planned, the part of a larger buffer where it is wanted.
    pub(crate) destinations: &'a [Option<Slot<'c>>],
}

impl<'a, 'c> Plan<'a, 'c> {
    pub(crate) fn new(kernels: &'a Kernels<'c>, builder: Builder<'c>) -> Self {
        Self { kernels, builder, destinations: &[] }
    }

    /// The same place, for an op whose results are wanted there.
    pub(crate) fn aiming_at(self, destinations: &'a [Option<Slot<'c>>]) -> Self {
        Self { destinations, ..self }
    }

    /// What the code is for.
    pub fn machine(&self) -> &Machine {
        &self.kernels.machine
    }

    /// A new buffer, whose contents are undefined.
    pub fn buffer(&self, ty: &TensorType) -> Slot<'c> {
        Slot::new(ty.clone(), self.builder.buffer(ty), None)
    }

    /// Where a result of the op that is being planned should go: a view that its solver takes, a plain part of a
    /// larger buffer, or else a new buffer.
    pub fn result(&self, position: usize, ty: &TensorType) -> Slot<'c> {
        let wanted = self.destinations.get(position).and_then(Option::as_ref).filter(|slot| slot.ty == *ty);
        wanted.cloned().unwrap_or_else(|| self.buffer(ty))
    }

    /// This many `i32` counters, for a kernel to take among its results. They are zero when it starts, and it must
    /// leave them so.
    pub fn semaphore(&self, count: usize) -> Slot<'c> {
        Slot::new(TensorType::new(ElementType::I32, [count]), self.builder.semaphore(count), None)
    }

    /// The `memref` that holds a slot.
    pub(crate) fn memref(&self, slot: &Slot<'c>) -> Value<'c> {
        match &slot.storage {
            Storage::Buffer { buffer, .. } => *buffer,
            Storage::Folded(tensor) => self.kernels.constants.buffer(self.builder, tensor),
        }
    }

    /// Runs a kernel that reads `operands` and writes into `result`.
    pub fn launch_into(&self, generator: &dyn Generator, operands: &[Slot<'c>], result: &Slot<'c>) {
        self.launch_all(generator, operands, std::slice::from_ref(result));
    }

    /// Runs a kernel that reads `operands`, and may read and write `results`. It gets a pointer to the first element
    /// of each, so the generator must know the strides of any that is a view.
    pub fn launch_all(&self, generator: &dyn Generator, operands: &[Slot<'c>], results: &[Slot<'c>]) {
        let slots = operands.iter().chain(results);
        let mut dispatch = generator.dispatch();
        let mut caching = Caching::default();
        if let Dispatch::Gpu(dispatch) = &mut dispatch {
            dispatch.dependent = self.machine().overlaps_launches();
            caching = self.caching(generator, dispatch, operands, results);
        }
        let elements = slots.clone().map(|slot| slot.ty.element).collect_vec();
        // A name made from the contents gives equal kernels the same code, and so the same tuning, in every program.
        let outputs = if results.len() == 1 { String::new() } else { results.len().to_string() };
        let adapted = if caching == Caching::default() { String::new() } else { format!("{caching:?}") };
        let hash = convoy_bundle::hash(format!("{generator:?}{elements:?}{outputs}{adapted}").as_bytes());
        let symbol = format!("{}_{}", generator.name(), &hash[..12]);
        if let Some(module) = self.kernels.module
            && self.kernels.symbols.borrow_mut().insert(symbol.clone())
        {
            let module = module.with_location(self.builder.location());
            kernel::generate(module, self.machine(), &symbol, generator, &elements, operands.len(), &caching);
        }
        let buffers = slots.map(|slot| self.memref(slot)).collect_vec();
        let launch = self.builder.launch_with_outputs(&symbol, &buffers, results.len(), &dispatch);
        if let sets @ [_, ..] = &generator.in_place()[..] {
            launch.set("in_place", sets);
        }
        self.account_for(launch);
    }

    /// Runs a kernel that reads `operands` and fills a new buffer.
    pub fn launch(&self, generator: &dyn Generator, operands: &[Slot<'c>], result: &TensorType) -> Slot<'c> {
        let result = self.buffer(result);
        self.launch_into(generator, operands, &result);
        result
    }

    /// Computes any op; a convolution by its most promising schedule.
    pub fn apply(&self, op: impl Into<Op>, operands: &[Slot<'c>]) -> Result<Slot<'c>> {
        self.aiming_at(&[]).compute(op.into(), operands)
    }

    /// As [`Self::apply`], but the result goes where it is wanted, if the op's kernel can do that.
    pub(crate) fn compute(&self, op: Op, operands: &[Slot<'c>]) -> Result<Slot<'c>> {
        let ty = op.result_type(&operands.iter().map(|slot| slot.ty.clone()).collect_vec())?;
        let rearranges = matches!(
            op,
            Op::Pad(_) | Op::Slice(_) | Op::Transpose { .. } | Op::Reverse { .. } | Op::Reshape { .. }
        ) || matches!(op, Op::Map { .. })
            && operands.iter().any(|slot| matches!(slot.storage, Storage::Folded(_)))
            || spreads_groups(&op, &ty);
        let is_same_memory = |first: &Slot| {
            keeps_order(&op, &first.ty, &ty)
                && (first.view().is_none() || !self.kernels.library.takes_views(&op))
        };
        match &op {
            _ if ty.count() == 0 => Ok(self.buffer(&ty)),
            _ if rearranges && operands.iter().all(Slot::is_constant) => {
                let constants: Vec<_> = operands.iter().map(Slot::constant).flatten_ok().try_collect()?;
                Ok(reference::evaluate(&op, &constants)?.into())
            }
            _ if operands.first().is_some_and(is_same_memory) => Ok(self.view(&operands[0], &ty)),
            _ => {
                let why = || {
                    let moved = moved_by(&op, &ty).filter(|_| !operands.iter().all(Slot::is_constant));
                    let reason = |form| format!("the kernels that compute this op need it {form}");
                    moved.map(|(kind, form)| self.copied(kind, &ty, reason(form)))
                };
                self.copying(why, || self.kernels.library.compute(self, &op, operands, &ty))
            }
        }
    }

    /// Computes a fusion by its most promising schedule, or else op by op.
    pub fn fuse(&self, fusion: &Fusion, operands: &[Slot<'c>]) -> Result<Vec<Slot<'c>>> {
        match self.kernels.library.best_fused(fusion, self.machine()) {
            Some(schedule) => self.aiming_at(&[]).follow(&schedule, fusion, operands),
            None => fusion.evaluate(operands, |op, operands| self.apply(op.clone(), operands)),
        }
    }

    /// Computes a fusion by this schedule.
    pub(crate) fn follow(
        &self,
        schedule: &Schedule,
        fusion: &Fusion,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        self.kernels.library.follow(schedule, fusion, self, operands)
    }

    /// Computes an expansion's stages. The last one's results go where they are wanted.
    pub fn expanded(&self, expansion: &Expansion, operands: &[Slot<'c>]) -> Result<Vec<Slot<'c>>> {
        let apply = |stage: &Stage, operands: &[Slot<'c>]| {
            let plan = if stage.is_last { *self } else { self.aiming_at(&[]) };
            match &stage.schedule {
                Some(schedule) => plan.follow(schedule, &stage.fusion, operands),
                None => stage.fusion.evaluate(operands, |op, operands| self.apply(op.clone(), operands)),
            }
        };
        expansion.evaluate(operands, |tensor| tensor.clone().into(), apply)
    }

    /// Launches a verified tile kernel. Its tensors may be the views that it takes.
    pub fn launch_tile(&self, kernel: &convoy_tile::Kernel, operands: &[Slot<'c>]) -> Result<Vec<Slot<'c>>> {
        self.machine().admit(kernel)?;
        let takes =
            |port, slot: &Slot| slot.view().is_none_or(|view| TileGenerator::takes_view(kernel, port, &view));
        let operand =
            |(at, slot)| if takes(Port::Operand(at), slot) { Slot::clone(slot) } else { self.dense(slot) };
        let operands = operands.iter().enumerate().map(operand).collect_vec();
        let result = |(at, (_, ty)): (usize, &(_, TensorType))| {
            Some(self.result(at, ty))
                .filter(|slot| takes(Port::Result(at), slot))
                .unwrap_or_else(|| self.buffer(ty))
        };
        let results = kernel.tensors[kernel.operands..].iter().enumerate().map(result).collect_vec();
        let pitches = operands.iter().chain(&results).map(|slot| slot.view()?.pitch()).collect();
        let generator = TileGenerator::new(kernel, pitches, |operand| operands[operand].constant())?;
        let workspace = generator.workspace().map(|it| {
            [self.semaphore(it.semaphores)].into_iter().chain(it.totals.map(|ty| self.buffer(&ty))).collect()
        });
        self.launch_all(&generator, &operands, &[workspace.unwrap_or_default(), results.clone()].concat());
        Ok(results)
    }

    /// The same memory as another type of the same size. A view is copied first.
    pub fn view(&self, slot: &Slot<'c>, ty: &TensorType) -> Slot<'c> {
        Slot::new(ty.clone(), self.builder.view(self.memref(&self.dense(slot)), ty), None)
    }

    /// A box of this shape within a slot's memory, if a view can stand for it.
    pub(crate) fn subview(&self, slot: &Slot<'c>, start: &[usize], shape: &[usize]) -> Result<Slot<'c>> {
        if shape == slot.ty.shape {
            return Ok(slot.clone());
        }
        let part = self.builder.subview(self.memref(slot), start, shape)?;
        Ok(Slot::new(TensorType::new(slot.ty.element, shape), part, None))
    }

    /// A copy of a view in a buffer of its own. Any other slot stays as it is.
    pub fn dense(&self, slot: &Slot<'c>) -> Slot<'c> {
        if slot.view().is_none() {
            return slot.clone();
        }
        let copy = self.buffer(&slot.ty);
        self.copy(slot, &copy);
        copy
    }

    /// Copies between slots of one type, of which either may be a view.
    pub(crate) fn copy(&self, from: &Slot<'c>, to: &Slot<'c>) {
        let reason = "the kernels that compute this op cannot take a part of a larger buffer";
        self.copying(
            || [self.copied("copy", &from.ty, reason)],
            || self.kernels.library.copy(self, from, to),
        );
    }

    /// `conv.reshape`.
    pub fn reshape(&self, slot: &Slot<'c>, shape: &[usize]) -> Result<Slot<'c>> {
        self.unless(slot.ty.shape == shape, Op::Reshape { shape: shape.to_vec() }, slot)
    }

    /// `conv.transpose`.
    pub fn transpose(&self, slot: &Slot<'c>, permutation: &[usize]) -> Result<Slot<'c>> {
        self.unless(permutation.is_sorted(), Op::Transpose { permutation: permutation.to_vec() }, slot)
    }

    /// `conv.pad`.
    pub fn pad(&self, slot: &Slot<'c>, pad: Pad) -> Result<Slot<'c>> {
        self.unless(pad == Pad::none(&slot.ty), Op::Pad(pad.clone()), slot)
    }

    /// Appends zeros along each dimension, up to this shape.
    pub fn pad_to(&self, slot: &Slot<'c>, shape: &[usize]) -> Result<Slot<'c>> {
        self.pad(slot, Pad::to_shape(&slot.ty, shape))
    }

    /// `conv.slice`.
    pub fn slice(&self, slot: &Slot<'c>, slice: Slice) -> Result<Slot<'c>> {
        self.unless(slice == Slice::all(&slot.ty.shape), Op::Slice(slice.clone()), slot)
    }

    /// To a float or a wider integer. A constant is converted at once.
    pub fn convert(&self, slot: &Slot<'c>, to: ElementType) -> Result<Slot<'c>> {
        let op = convoy_semantics::ScalarOp::Convert(convoy_semantics::Conversion::to(to)).into();
        if slot.ty.element != to
            && let Some(constant) = slot.constant()?
        {
            return Ok(reference::evaluate(&op, &[constant])?.into());
        }
        self.unless(slot.ty.element == to, op, slot)
    }

    fn unless(&self, changes_nothing: bool, op: Op, slot: &Slot<'c>) -> Result<Slot<'c>> {
        if changes_nothing { Ok(slot.clone()) } else { self.apply(op, std::slice::from_ref(slot)) }
    }
}

/// Whether an op is the map that puts groups side by side with zeros between them: it only selects, and its result
/// grows no more than packing can make it.
fn spreads_groups(op: &Op, result: &TensorType) -> bool {
    let Op::Map { map, .. } = op else { return false };
    let steps = map.formula.steps.iter().map(|step| step.op).collect_vec();
    let largest = map.operands.iter().map(|operand| operand.ty.count()).max().unwrap_or(0);
    matches!(steps[..], [ScalarOp::Constant(..), ScalarOp::Select])
        && result.count() <= LARGEST_PACK * largest
}

/// Whether an op's result has the bytes of its operand.
fn keeps_order(op: &Op, operand: &TensorType, result: &TensorType) -> bool {
    match op {
        Op::Reshape { .. } => true,
        Op::Transpose { permutation } => {
            permutation.iter().filter(|&&dim| operand.shape[dim] != 1).is_sorted()
        }
        Op::Broadcast { dims, .. } => operand.count() == result.count() && dims.is_sorted(),
        _ => false,
    }
}
