//! What every GPU kernel may use: thread numbers, shared memory, barriers and shuffles.

use super::{Generator, Kernel, Operand, Pointer, Space, Val};
use convoy_bundle::GpuDispatch;
use convoy_ir::{Context, Draft, Value};
use convoy_semantics::ElementType::{self, I1, I32};
use std::iter::repeat_n;

const SHARED_MEMORY: &str = "shared_memory";

/// Marks a function as a kernel, and gives each parameter's type and attributes.
pub(super) fn declare<'c>(
    context: Context<'c>,
    function: Draft<'c>,
    dispatch: &GpuDispatch,
    generator: &dyn Generator,
    buffers: usize,
) -> (Draft<'c>, Vec<(&'static str, &'static str)>) {
    let tensor_map =
        ("!llvm.ptr", "{llvm.byval = !llvm.array<128 x i8>, llvm.align = 64 : i64, nvvm.grid_constant}");
    let shared = generator.in_place().concat();
    let buffer =
        |position| ("!llvm.ptr<1>", if shared.contains(&position) { "{}" } else { "{llvm.noalias}" });
    let mut function = function
        .data("nvvm.kernel", ())
        .attribute("nvvm.maxntid", context.i32_array(&[dispatch.threads as i32, 1, 1]));
    if let Some(blocks) = dispatch.blocks_per_multiprocessor.or(generator.resident_blocks()) {
        function = function.attribute("nvvm.minctasm", context.scalar(I32, (blocks as i64).into()));
    }
    if let Some(blocks) = generator.cluster() {
        function = function.attribute("nvvm.cluster_dim", context.i32_array(&[blocks as i32, 1, 1]));
    }
    (function, repeat_n(tensor_map, dispatch.tensor_maps.len()).chain((0..buffers).map(buffer)).collect())
}

impl<'k> Kernel<'k> {
    /// A special register such as `tid.x`, as an `i32`.
    pub fn special_register(self, name: &str) -> Val<'k> {
        self.finish(self.draft(&format!("nvvm.read.ptx.sreg.{name}")), &[], I32.into())
    }

    /// The thread's number in its block, as an `i32`.
    pub fn thread(self) -> Val<'k> {
        self.special_register("tid.x")
    }

    /// The block's number, as an `i32`. Blocks may start in any order.
    pub fn block(self) -> Val<'k> {
        let started = self.special_register("ctaid.x");
        if self.0.caching.is_reversed { self.blocks() - 1 - started } else { started }
    }

    /// The number of blocks that were started, as an `i32`.
    pub fn blocks(self) -> Val<'k> {
        self.special_register("nctaid.x")
    }

    /// The address of one of the dispatch's tensor maps.
    pub fn tensor_map(self, index: usize) -> Value<'k> {
        self.0.parameters[index]
    }

    /// The start of the block's shared memory, which is a multiple of 1,024 bytes.
    pub fn shared_memory(self, element: ElementType) -> Pointer<'k> {
        let context = self.context();
        // `gpu.dynamic_shared_memory` would give a private array of no bytes.
        if !self.0.has_shared_memory.replace(true) {
            let global = self.0.module.draft("llvm.mlir.global").data("sym_name", SHARED_MEMORY);
            global
                .attribute("global_type", context.parse_type("!llvm.array<0 x i8>"))
                .attribute("linkage", context.parse_attribute("#llvm.linkage<external>"))
                .attribute("addr_space", self.i32_attribute(Space::Shared as usize))
                .data("alignment", 1024)
                .regions(1)
                .finish();
        }
        let address =
            self.draft("llvm.mlir.addressof").attribute("global_name", context.symbol(SHARED_MEMORY));
        Pointer::new(self, address.value(self.pointer_type(Space::Shared)), Space::Shared, element)
    }

    /// A pointer to each buffer, of which the first `operands` are only read. Those that are `shared` may yet be
    /// written through another pointer.
    ///
    /// Under dependent launch the kernel ahead may still use them. So this waits until that has ended, and the
    /// pointers come out of the wait, where LLVM cannot tell what they are: no access can move above it.
    pub(super) fn gpu_buffers(
        self,
        elements: &[ElementType],
        operands: usize,
        shared: &[usize],
    ) -> Vec<Pointer<'k>> {
        let mut addresses = self.0.parameters[self.0.parameters.len() - elements.len()..].to_vec();
        if self.machine().overlaps_launches() {
            for kind in ["wait", "launch_dependents"] {
                let kind = self.context().parse_attribute(&format!("#nvvm<grid_dep_action {kind}>"));
                self.draft("nvvm.griddepcontrol").attribute("kind", kind).finish();
            }
            for address in &mut addresses {
                let opaque = self.draft("llvm.inline_asm").data("asm_string", "").data("constraints", "=l,0");
                *address = opaque.data("has_side_effects", ()).operands(&[*address]).value(address.ty());
            }
        }
        let pointer = |(position, (address, &element))| {
            let pointer = Pointer::new(self, address, Space::Global, element);
            if position < operands && !shared.contains(&position) { pointer.read_only() } else { pointer }
        };
        addresses.into_iter().zip(elements).enumerate().map(pointer).collect()
    }

    /// Waits for all threads of the block.
    pub fn sync_block(self) {
        self.draft("nvvm.barrier0").finish();
    }

    /// Waits for all threads of the warp.
    pub fn sync_warp(self) {
        self.draft("nvvm.bar.warp.sync").operands(&[self.i32(-1).raw()]).finish();
    }

    /// Starts a copy of 16 aligned bytes from the GPU's memory to shared memory. With `read`, it reads only that
    /// many of them, and writes zeros for the rest.
    pub fn copy_async(self, to: Pointer<'k>, from: Pointer<'k>, read: Option<Val<'k>>) {
        let read = read.map(Val::raw);
        self.draft("nvvm.cp.async.shared.global")
            .operands(&[to.raw(), from.raw()])
            .operands(read.as_slice())
            .attribute("size", self.i32_attribute(16))
            .attribute("modifier", self.context().parse_attribute("#nvvm<load_cache_modifier cg>"))
            .finish();
    }

    /// Waits for all of the thread's own copies.
    pub fn wait_for_copies(self) {
        self.commit_copies();
        self.wait_for_copy_groups(0);
    }

    /// Makes a group of the thread's copies since the last one.
    pub fn commit_copies(self) {
        self.draft("nvvm.cp.async.commit.group").finish();
    }

    /// Waits until no more than this many of the thread's groups are under way.
    pub fn wait_for_copy_groups(self, pending: usize) {
        self.draft("nvvm.cp.async.wait.group").attribute("n", self.i32_attribute(pending)).finish();
    }

    /// `stmatrix`, on Hopper: writes 8 rows of 16 bytes for each word. Thread `t` has the address of row `t`, and
    /// word `t % 4` of row `t / 4` of each matrix.
    pub fn store_matrices(self, row: Pointer<'k>, words: &[Val<'k>]) {
        let attribute = |text| self.context().parse_attribute(text);
        self.draft("nvvm.stmatrix")
            .operands(&[row.raw()])
            .operands(&words.iter().map(|word| word.raw()).collect::<Vec<_>>())
            .attribute("layout", attribute("#nvvm.mma_layout<row>"))
            .attribute("shape", attribute("#nvvm.ld_st_matrix_shape<m = 8, n = 8>"))
            .attribute("eltType", attribute("#nvvm.ld_st_matrix_elt_type<b16>"))
            .finish();
    }
}

impl<'k> Val<'k> {
    /// This value in the warp's thread with this number.
    pub fn in_thread(self, thread: impl Operand<'k>) -> Self {
        self.exchange("idx", self.kernel().i32(thread))
    }

    /// This value in the warp's thread whose number differs in these bits.
    pub fn in_partner(self, bits: usize) -> Self {
        self.exchange("bfly", self.kernel().i32(bits))
    }

    fn exchange(self, kind: &str, thread: Self) -> Self {
        let (k, element) = (self.kernel(), self.element());
        if element == I1 || !(self.lanes() * element.bytes()).is_multiple_of(4) {
            let wide = if element.is_float() { ElementType::F32 } else { I32 };
            return self.to(wide).exchange(kind, thread).to(element);
        }
        let kind = k.context().parse_attribute(&format!("#nvvm<shfl_kind {kind}>"));
        let word = |word| {
            let operands = [k.i32(-1), word, thread, k.i32(31)];
            k.finish(k.draft("nvvm.shfl.sync").attribute("kind", kind), &operands, I32.into())
        };
        self.bitcast(I32).map_lanes(word).bitcast(element)
    }
}
