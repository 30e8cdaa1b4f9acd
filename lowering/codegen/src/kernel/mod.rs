//! The kernel builder: typed values and structured control flow, written as `arith`, `scf`, `llvm` and `nvvm` ops.
//!
//! Rust's own loops run while the kernel is built, and so unroll; [`Kernel::for_range`] is a loop in the kernel.
//! A value made inside a loop or a branch is gone after it, so what must last lives in a [`Variable`], which LLVM
//! keeps in a register. Misuse, such as adding values of two types, is a bug in a generator and panics.

mod cache;
mod coefficients;
mod convert;
mod formula;
mod fp8;
mod gates;
mod gpu;
mod math;
mod memory;
mod quantize;
mod strided;
mod trigonometry;
mod value;
mod view;

pub(crate) use cache::Caching;
pub use formula::Precision;
pub use memory::{Pointer, Space, Variable};
pub use strided::{Strided, WIDEST_ACCESS};
pub use value::{Operand, Ty, Val};
pub use view::{Port, View};

use crate::target::Machine;
use convoy_bundle::Dispatch;
use convoy_ir::{Attribute, Block, Builder, Context, Draft, Operation, Type, Value};
use convoy_semantics::ElementType::{self, I32, I64};
use itertools::Itertools;
use std::cell::Cell;

/// One kernel, with everything that its code depends on. Generators that print alike share their code.
pub trait Generator: std::fmt::Debug {
    /// A word for the kernel's kind, which starts its symbol.
    fn name(&self) -> &str;

    /// How the kernel is started.
    fn dispatch(&self) -> Dispatch;

    /// Writes what needs no buffer, such as setting up barriers. Under dependent launch it overlaps the kernel ahead.
    fn prologue(&self, _: Kernel) {}

    /// On a GPU, the blocks that a multiprocessor should have registers for. Left to guess, the assembler may spill
    /// in order to fit one more.
    fn resident_blocks(&self) -> Option<usize> {
        None
    }

    /// On Hopper, the blocks that start together and can write each other's shared memory.
    fn cluster(&self) -> Option<usize> {
        None
    }

    /// Sets of buffers, by position, in each of which a result may be the same memory as an operand. Whoever writes an
    /// element of the result must do so once, and after all reads of that element.
    fn in_place(&self) -> Vec<Vec<usize>> {
        Vec::new()
    }

    /// Writes the kernel. It gets a pointer to each of its operands, and then to each result.
    fn build<'k>(&self, k: Kernel<'k>, buffers: &[Pointer<'k>]);
}

/// The function that is being written, and the place in it.
#[derive(Clone, Copy)]
pub struct Kernel<'k>(&'k State<'k>);

struct State<'k> {
    machine: &'k Machine,
    caching: &'k Caching,
    module: Builder<'k>,
    /// The first op of the function, before which variables are declared.
    start: Operation<'k>,
    parameters: Vec<Value<'k>>,
    place: Cell<Builder<'k>>,
    has_shared_memory: Cell<bool>,
}

/// Writes a `builtin.module` that holds the generator's function, both named `symbol`.
pub(crate) fn generate(
    builder: Builder,
    machine: &Machine,
    symbol: &str,
    generator: &dyn Generator,
    elements: &[ElementType],
    operands: usize,
    caching: &Caching,
) {
    let (context, location, dispatch) = (builder.context(), builder.location(), generator.dispatch());
    let module = builder.draft("builtin.module").data("sym_name", symbol).regions(1).finish();
    let module = Builder::at_end(module.add_block(0, &[]), location);

    let function = module.draft("llvm.func").data("sym_name", symbol).regions(1);
    let (function, parameters) = match &dispatch {
        Dispatch::Host { .. } => {
            (function, vec![("!llvm.ptr", "{}"), ("i64", "{}"), ("!llvm.ptr", "{llvm.noalias}")])
        }
        Dispatch::Gpu(dispatch) => gpu::declare(context, function, dispatch, generator, elements.len()),
    };
    let signature = format!("!llvm.func<void ({})>", parameters.iter().map(|pair| pair.0).join(", "));
    let function = function
        .attribute("function_type", context.parse_type(&signature))
        .attribute("arg_attrs", context.array(parameters.iter().map(|pair| context.parse_attribute(pair.1))))
        .finish();
    let body = function.add_block(0, &parameters.iter().map(|pair| context.parse_type(pair.0)).collect_vec());
    let place = Builder::at_end(body, location);
    let one = place.draft("arith.constant").attribute("value", context.scalar(I32, 1.into()));
    let start = one.results(&[context.element_type(I32)]).finish();

    let (parameters, place) = (body.arguments(), Cell::new(place));
    let state =
        State { machine, caching, module, start, parameters, place, has_shared_memory: Cell::new(false) };
    let k = Kernel(&state);
    if let Dispatch::Gpu(dispatch) = &dispatch {
        k.prefetch_constants(dispatch);
    }
    generator.prologue(k);
    let buffers = match &dispatch {
        Dispatch::Host { .. } => {
            (0..).zip(elements).map(|(at, &element)| k.host_buffer(at, element)).collect()
        }
        Dispatch::Gpu(_) => k.gpu_buffers(elements, operands, &generator.in_place().concat()),
    };
    generator.build(k, &buffers);
    k.draft("llvm.return").finish();
}

impl<'k> Kernel<'k> {
    /// What the code is for.
    pub fn machine(self) -> &'k Machine {
        self.0.machine
    }

    /// The context, for attributes and types.
    pub fn context(self) -> Context<'k> {
        self.0.module.context()
    }

    /// Starts an op of any dialect at the current place.
    pub fn draft(self, name: &str) -> Draft<'k> {
        self.0.place.get().draft(name)
    }

    /// An `i32` attribute, which many ops of the `llvm` and `nvvm` dialects ask for.
    pub fn i32_attribute(self, value: usize) -> Attribute<'k> {
        self.context().scalar(I32, (value as i64).into())
    }

    /// On the host: the number of this task, as an `i64`.
    pub fn task(self) -> Val<'k> {
        Val::new(self, self.0.parameters[1], I64.into())
    }

    /// On the host: this thread's scratch memory.
    pub fn scratch(self, element: ElementType) -> Pointer<'k> {
        Pointer::new(self, self.0.parameters[2], Space::Generic, element)
    }

    fn host_buffer(self, index: usize, element: ElementType) -> Pointer<'k> {
        let slot = Pointer::new(self, self.0.parameters[0], Space::Generic, I64) + index;
        let address = self.draft("llvm.load").operands(&[slot.raw()]).value(slot.raw().ty());
        Pointer::new(self, address, Space::Generic, element)
    }

    fn inside<T>(self, block: Block<'k>, write: impl FnOnce() -> T) -> T {
        let outer = self.0.place.get();
        self.0.place.set(Builder::at_end(block, outer.location()));
        let result = write();
        self.0.place.set(outer);
        result
    }

    /// A loop from `start` while below `end`, compared as signed numbers of `start`'s type.
    pub fn for_range(
        self,
        start: Val<'k>,
        end: impl Operand<'k>,
        step: impl Operand<'k>,
        body: impl FnOnce(Val<'k>),
    ) {
        self.write_loop([start, start.like(end), start.like(step)], body);
    }

    /// As [`Self::for_range`], but neither LLVM nor the GPU's assembler unrolls it.
    pub fn for_rolled(
        self,
        start: Val<'k>,
        end: impl Operand<'k>,
        step: impl Operand<'k>,
        body: impl FnOnce(Val<'k>),
    ) {
        let annotation = self.context().parse_attribute("#llvm.loop_annotation<unroll = <disable = true>>");
        self.write_loop([start, start.like(end), start.like(step)], body)
            .set_attribute("loop_annotation", annotation);
    }

    fn write_loop(self, bounds: [Val<'k>; 3], body: impl FnOnce(Val<'k>)) -> Operation<'k> {
        let op = self.draft("scf.for").operands(&bounds.map(Val::raw)).regions(1).finish();
        let block = op.add_block(0, &[bounds[0].raw().ty()]);
        self.inside(block, || {
            body(Val::new(self, block.arguments()[0], bounds[0].ty()));
            self.draft("scf.yield").finish();
        });
        op
    }

    /// A loop from 0 up to `count`, with a counter of this type. A single round is written without a loop.
    pub fn repeat(self, counter: ElementType, count: usize, body: impl FnOnce(Val<'k>)) {
        match count {
            0 => {}
            1 => body(self.constant(counter, 0)),
            _ => self.for_range(self.constant(counter, 0), count, 1, body),
        }
    }

    /// Code that runs only if the condition holds.
    pub fn when(self, condition: Val<'k>, then: impl FnOnce()) {
        let op = self.draft("scf.if").operands(&[condition.raw()]).regions(2).finish();
        self.fill_branch(op, 0, then);
    }

    /// One of two pieces of code.
    pub fn branch(self, condition: Val<'k>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let op = self.draft("scf.if").operands(&[condition.raw()]).regions(2).finish();
        self.fill_branch(op, 0, then);
        self.fill_branch(op, 1, otherwise);
    }

    /// As [`Self::branch`], where one closure writes both pieces. It learns whether the condition holds in each.
    pub fn either(self, condition: Val<'k>, mut write: impl FnMut(bool)) {
        let op = self.draft("scf.if").operands(&[condition.raw()]).regions(2).finish();
        self.fill_branch(op, 0, || write(true));
        self.fill_branch(op, 1, || write(false));
    }

    /// Branches by a binary search to the code of the last of these rising `starts` that `number` has reached.
    /// `write` gets each one's position.
    pub fn search(self, number: Val<'k>, starts: &[usize], write: &mut dyn FnMut(usize)) {
        let middle = starts.len() / 2;
        if middle == 0 {
            return write(0);
        }
        self.either(number.below(starts[middle]), |is_below| match is_below {
            true => self.search(number, &starts[..middle], write),
            false => self.search(number, &starts[middle..], &mut |position| write(middle + position)),
        });
    }

    /// What `then` computes if the condition holds, and else `otherwise`: a select that may guard a load.
    pub fn guarded(self, condition: Val<'k>, otherwise: Val<'k>, then: impl FnOnce() -> Val<'k>) -> Val<'k> {
        let result = self.variable(otherwise);
        self.when(condition, || result.set(then()));
        result.get()
    }

    fn fill_branch(self, op: Operation<'k>, region: usize, write: impl FnOnce()) {
        self.inside(op.add_block(region, &[]), || {
            write();
            self.draft("scf.yield").finish();
        });
    }

    /// Calls an LLVM intrinsic, named without the suffixes of its types.
    pub fn intrinsic(self, name: &str, arguments: &[Value<'k>], results: &[Type<'k>]) -> Operation<'k> {
        let context = self.context();
        self.draft("llvm.call_intrinsic")
            .data("intrin", name)
            .attribute("operandSegmentSizes", context.i32_array(&[arguments.len() as i32, 0]))
            .attribute("op_bundle_sizes", context.i32_array(&[]))
            .operands(arguments)
            .results(results)
            .finish()
    }

    /// Calls an LLVM intrinsic from values to a value.
    pub fn call(self, name: &str, arguments: &[Val<'k>], result: impl Into<Ty>) -> Val<'k> {
        let (ty, arguments) = (result.into(), arguments.iter().map(|value| value.raw()).collect_vec());
        Val::new(self, self.intrinsic(name, &arguments, &[self.ty(ty)]).result(), ty)
    }

    /// One instruction that has no op and no effect but its result. `$0` is the result, and the operands follow.
    pub fn assembly(
        self,
        text: &str,
        constraints: &str,
        operands: &[Val<'k>],
        result: impl Into<Ty>,
    ) -> Val<'k> {
        let draft = self.draft("llvm.inline_asm").data("asm_string", text).data("constraints", constraints);
        self.finish(draft, operands, result.into())
    }

    /// The results of an instruction that has `count` of one type, which LLVM returns as a struct unless there is
    /// just one. `write` gets the type to return.
    pub fn several(
        self,
        count: usize,
        element: ElementType,
        write: impl FnOnce(Type<'k>) -> Value<'k>,
    ) -> Vec<Val<'k>> {
        let ty = Ty::from(element);
        if count == 1 {
            return vec![Val::new(self, write(self.ty(ty)), ty)];
        }
        self.fields(write(self.struct_of(count, element)), count, element)
    }

    /// LLVM's struct of so many values of one type.
    pub(crate) fn struct_of(self, count: usize, element: ElementType) -> Type<'k> {
        self.context()
            .parse_type(&format!("!llvm.struct<({})>", std::iter::repeat_n(element, count).join(", ")))
    }

    /// The values in such a struct.
    pub(crate) fn fields(self, all: Value<'k>, count: usize, element: ElementType) -> Vec<Val<'k>> {
        let ty = Ty::from(element);
        let field = |index: usize| {
            let position = self.context().i64_array(&[index as i64]);
            self.finish(
                self.draft("llvm.extractvalue").operands(&[all]).attribute("position", position),
                &[],
                ty,
            )
        };
        (0..count).map(field).collect()
    }

    /// Gives an op its operands and its one result.
    pub fn finish(self, draft: Draft<'k>, operands: &[Val<'k>], result: Ty) -> Val<'k> {
        let operands = operands.iter().map(|value| value.raw()).collect_vec();
        Val::new(self, draft.operands(&operands).value(self.ty(result)), result)
    }
}
