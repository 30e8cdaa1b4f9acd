include "Base.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpAsmInterface.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::convoy::tile";
  let useDefaultTypePrinterParser = 1;
  let summary = "A tensor-core kernel as warp roles, pipeline stages, loads, MMAs and stores";
  let description = [{
    Everything is explicit: no pass infers a layout or a pipeline. [GPU kernels](kernels.md) walks through one.

    An index is an affine expression of the kernel's `index` values, such as `%tile floordiv 2 * 128 + %i`. It must
    fit an `i32`, and divide nothing that may be negative. Coordinates go outermost first.

    The verifier refuses what no GPU could run. The simulator finds what depends on the order of events.
  }];
}

class Tile_Type<string name> : TypeDef<Tile_Dialect, name> { let mnemonic = !tolower(name); }
foreach name = ["Tensor", "View", "Pipeline", "Buffer", "Prologue", "Epilogue", "Counter", "Accumulator", "Output"] in
  def Tile_#name : Tile_Type<name>;

class Tile_Op<string mnemonic, list<Trait> traits = []> : Convoy_Op<Tile_Dialect, mnemonic, traits>;

// An op whose values keep the names that they were written with.
class Tile_NamingOp<string mnemonic, dag own, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits, [DeclareOpInterfaceMethods<OpAsmOpInterface,
                                                 ["getAsmResultNames", "getAsmBlockArgumentNames"]>])> {
  let arguments = !con(own, (ins OptionalAttr<StrArrayAttr>:$result_names, OptionalAttr<StrArrayAttr>:$argument_names));
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verifyRegions() { return verifyInRust(*this); }
    void $cppClass::getAsmResultNames(::mlir::OpAsmSetValueNameFn set) {
      setNames(getOperation()->getResults(), getResultNamesAttr(), set);
    }
    void $cppClass::getAsmBlockArgumentNames(::mlir::Region &region, ::mlir::OpAsmSetValueNameFn set) {
      if (region.getRegionNumber() == 0)
        setNames(region.getArguments(), getArgumentNamesAttr(), set);
    }
  }];
}

// An op that defines one value.
class Tile_ValueOp<string mnemonic, Type type, dag own, string format, list<Trait> traits = []>
    : Tile_NamingOp<mnemonic, own, traits> {
  let results = (outs type:$result);
  let assemblyFormat = "`` custom<Names>($result_names) " # format;
}

class Tile_PipelineOp<string mnemonic, dag own = (ins), string format = ""> : Tile_Op<mnemonic> {
  let arguments = !con((ins Tile_Pipeline:$pipeline), own);
  let assemblyFormat = "$pipeline " # format # " attr-dict";
}

class Tile_RegionOp<string mnemonic> : Tile_Op<mnemonic, [NoTerminator, SingleBlock]> {
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$body attr-dict";
}

def Tile_Map : Attr<CPred<"::llvm::isa<::mlir::AffineMapAttr>($_self)">, "affine map"> {
  let storageType = "::mlir::AffineMapAttr";
  let returnType = "::mlir::AffineMapAttr";
  let convertFromStorage = "$_self";
}

def Tile_KernelOp : Tile_NamingOp<"kernel",
    (ins Variadic<Convoy_Tensor>:$inputs, Convoy_Keyword:$family, I64Attr:$blocks, UnitAttr:$persistent,
         OptionalAttr<I64Attr>:$multiple, OptionalAttr<I64Attr>:$cluster, OptionalAttr<I64Attr>:$occupancy),
    [Pure, IsolatedFromAbove, NoTerminator, SingleBlock]> {
  let summary = "One launch, from tensors to tensors";
  let description = [{
    ```mlir
    %r = tile.kernel hopper blocks 98 persistent (%block, %blocks, %x = %a : tensor<…>, …) -> (%y : tensor<…>) {
      …declarations, and then roles…
    } computes {
    ^bb0(%x: tensor<…>, …):
      %0 = conv.implicit_gemm …
      conv.yield %0 : tensor<…>
    }
    ```

    `%block` is the block's number, and `%blocks` how many were started. `computes` says in tensor ops what the
    kernel is meant to give. The interpreter runs that, and `--check` compares with it. A GPU and the simulator
    run the body.

    | clause | meaning |
    | --- | --- |
    | `blocks N` | the grid's size, or its limit if it is persistent |
    | `persistent` | only as many blocks start as the GPU holds at once |
    | `multiple N` | and those are a multiple of `N` |
    | `cluster N` | blocks start in clusters of 2 to 8 |
    | `occupancy N` | a multiprocessor has registers for `N` blocks; 1 by default |
  }];
  let results = (outs Variadic<Convoy_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$body, SizedRegion<1>:$computes);
  let assemblyFormat = [{
    custom<Keyword>($family) `blocks` $blocks (`persistent` $persistent^)? (`multiple` $multiple^)?
    (`cluster` $cluster^)? (`occupancy` $occupancy^)? attr-dict
    custom<Signature>($inputs, type($inputs), type($outputs), $argument_names, $body) `computes` $computes
  }];
}

def Tile_TransientOp : Tile_ValueOp<"transient", Tile_Tensor, (ins TypeAttr:$type), "attr-dict `:` $type"> {
  let summary = "A tensor that never reaches the GPU's memory";
  let description = [{
    ```mlir
    %middle = tile.transient : tensor<8x56x56x64xf16>
    ```

    It stands for a result in a `tile.epilogue`, whose values only `tile.keep` or `tile.hold` can then take. Another
    epilogue can have a held one as an operand.
  }];
}

def Tile_ViewOp : Tile_ValueOp<"view", Tile_View,
    (ins Tile_Tensor:$tensor, I64ArrayAttr:$sizes, I64ArrayAttr:$strides, OptionalAttr<I64ArrayAttr>:$box,
         OptionalAttr<I64ArrayAttr>:$windows, OptionalAttr<I64ArrayAttr>:$start, OptionalAttr<I64ArrayAttr>:$step),
    [{$tensor `sizes` $sizes `strides` $strides (`box` $box^)? (`windows` $windows^)? (`start` $start^)?
      (`step` $step^)? attr-dict}]> {
  let summary = "An operand's elements by coordinates, with zeros all around";
  let description = [{
    ```mlir
    %filter = tile.view %w sizes [64, 9, 64] strides [576, 64, 1] box [64, 1, 64]
    %image = tile.view %x sizes [8, 56, 56, 64] strides [200704, 3584, 64, 1] box [128, 64]
             windows [56, 56] start [-1, -1] step [1, 1]
    ```

    With a `box` it is a TMA tensor map, and a load moves that box. With `windows` too it is in im2col mode: the box
    is `[pixels, channels]`, and its pixels walk over the starts of the windows, and on into the next image.
  }];
}

def Tile_PipelineDeclarationOp : Tile_ValueOp<"pipeline", Tile_Pipeline,
    (ins Convoy_Keyword:$engine, I64Attr:$stages, OptionalAttr<I64Attr>:$consumers),
    "custom<Keyword>($engine) `stages` $stages (`consumers` $consumers^)? attr-dict"> {
  let summary = "A ring of stages in shared memory";
  let description = [{
    ```mlir
    %pipe = tile.pipeline tma stages 4 consumers 2
    %pipe = tile.pipeline cp_async stages 3
    ```

    Loads go to one stage after the other, and each role that reads has its own *current* stage. Under `tma` a stage
    has a full and an empty barrier, and is empty once `consumers` warpgroups have released it. Under `cp_async`
    only `tile.barrier` keeps loads and MMAs apart.
  }];
}

def Tile_BufferOp : Tile_ValueOp<"buffer", Tile_Buffer,
    (ins Optional<Tile_Pipeline>:$pipeline, OptionalAttr<I64Attr>:$swizzle, UnitAttr:$transposed, TypeAttr:$type),
    "(`in` $pipeline^)? (`swizzle` $swizzle^)? (`transposed` $transposed^)? attr-dict `:` $type"> {
  let summary = "Rows of A or B in shared memory, in each stage of a pipeline or just once";
  let description = [{
    ```mlir
    %a = tile.buffer in %pipe swizzle 128 : tensor<128x64xf16>
    ```

    The shape is rows (of M or N) by 32, 64 or 128 bytes of K. Lines run along K, or if it is `transposed` along the
    rows. TMA and `wgmma` take lines of `swizzle` bytes; `cp.async` takes no swizzle, and its lines are padded.
  }];
}

def Tile_PrologueOp : Tile_ValueOp<"prologue", Tile_Prologue,
    (ins Tile_Tensor:$tensor, Variadic<Tile_Tensor>:$extras, OptionalAttr<Convoy_Lists>:$dims),
    "$tensor attr-dict `` custom<TileFormula>($extras, $dims, $argument_names, $formula)", [IsolatedFromAbove]> {
  let summary = "What an operand's elements become once they are loaded";
  let description = [{
    ```mlir
    %scaled = tile.prologue %x (%value: f16, %s: f16 = %scale dims [0, 3]) { … }
    ```

    The formula is a map's, and gives the operand's own type. `tile.apply` runs it.
  }];
  let regions = (region MaxSizedRegion<1>:$formula);
}

def Tile_EpilogueOp : Tile_ValueOp<"epilogue", Tile_Epilogue,
    (ins Tile_Tensor:$tensor, Variadic<Tile_Tensor>:$extras, I64ArrayAttr:$sizes, OptionalAttr<Convoy_Lists>:$dims),
    "$tensor `sizes` $sizes attr-dict `` custom<TileFormula>($extras, $dims, $argument_names, $formula)",
    [IsolatedFromAbove]> {
  let summary = "How accumulators become a result's elements";
  let description = [{
    ```mlir
    %relu = tile.epilogue %y sizes [25088, 64] (%sum: f16, %b: f16 = %bias dims [3]) { … }
    ```

    Outputs give their coordinates in `sizes`, which is the result reshaped. The formula is a convolution's
    epilogue, and without one accumulators are only rounded.
  }];
  let regions = (region MaxSizedRegion<1>:$formula);
}

def Tile_ReductionOp : Tile_NamingOp<"reduction",
    (ins Convoy_Keyword:$kind, Tile_Epilogue:$epilogue, Tile_Tensor:$tensor), [IsolatedFromAbove]> {
  let summary = "Adds up, for each column, a function of all that an epilogue stores";
  let description = [{
    ```mlir
    tile.reduction sum %relu -> %squares (%value: f16) { … }
    ```

    The kind is `sum` or `mean`. After the stored value, the region may take an element of each of the epilogue's
    operands. Those that it reads must be the same in all rows, or of the result's shape and staged. Warps keep running totals in f32, and `tile.total` writes them.
  }];
  let regions = (region SizedRegion<1>:$formula);
  let assemblyFormat = "custom<Keyword>($kind) $epilogue `->` $tensor attr-dict `` custom<Body>($argument_names, $formula)";
}

def Tile_AmaxOp : Tile_NamingOp<"amax", (ins Tile_Epilogue:$epilogue, Tile_Tensor:$tensor), [IsolatedFromAbove]> {
  let summary = "Finds the largest magnitude of a function of what an epilogue takes, over all that it stores";
  let description = [{
    ```mlir
    tile.amax %quantize -> %largest (%sum: f32, %bias: f32) { … }
    ```

    The region has the arguments of the epilogue's, and a NaN wins. Each warp adds its share when its role ends. A kernel
    has one at most.
  }];
  let regions = (region SizedRegion<1>:$formula);
  let assemblyFormat = "$epilogue `->` $tensor attr-dict `` custom<Body>($argument_names, $formula)";
}

def Tile_RoleOp : Tile_NamingOp<"role",
    (ins Convoy_Keyword:$kind, OptionalAttr<I64Attr>:$warpgroups, OptionalAttr<I64ArrayAttr>:$warps,
         OptionalAttr<I64Attr>:$registers), [NoTerminator, SingleBlock]> {
  let summary = "The program of some of a block's warps";
  let description = [{
    | role | who runs it |
    | --- | --- |
    | `producer` | one thread of a warpgroup |
    | `consumer warpgroups 2 (%group)` | each of 1 to 3 warpgroups by itself; `%group` is its number |
    | `block warps [2, 2]` | all warps together, which cut each accumulator so along M and N |

    A kernel has a producer and a consumer, which need `sm_90a`, or else one block role. `registers N` is
    `setmaxnreg`.
  }];
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    custom<Keyword>($kind) (`warpgroups` $warpgroups^)? (`warps` $warps^)? (`registers` $registers^)?
    `` custom<Body>($argument_names, $body) attr-dict
  }];
}

def Tile_IndexOp : Tile_ValueOp<"index", Index,
    (ins Variadic<Index>:$indices, Tile_Map:$value, OptionalAttr<I64ArrayAttr>:$table),
    "custom<Index>($indices, $value) (`in` $table^)? attr-dict"> {
  let summary = "Names an index, or looks it up in a table";
  let description = [{
    ```mlir
    %m = tile.index %tile floordiv 2 * 128
    %taps = tile.index %phase in [1, 2, 2, 4]
    ```
  }];
}

def Tile_IotaOp : Tile_ValueOp<"iota", Index, (ins I64Attr:$extent, OptionalAttr<I64Attr>:$step),
    "$extent (`step` $step^)? attr-dict"> {
  let summary = "Every position along one side of a tile, at once";
  let description = [{
    It stands only in the coordinates of a `tile.copy_async` or a `tile.output` that runs over it.
  }];
}

def Tile_CounterOp : Tile_ValueOp<"counter", Tile_Counter, (ins Variadic<Index>:$indices, Tile_Map:$limits),
    "custom<Indices>($indices, $limits) attr-dict"> {
  let summary = "Counts through nested loops, one `tile.next` at a time";
  let description = [{
    ```mlir
    %steps = tile.counter [3, 3, 4]
    %r, %s, %chunk = tile.next %steps
    ```
  }];
}

def Tile_NextOp : Tile_NamingOp<"next", (ins Tile_Counter:$counter)> {
  let summary = "Gives a counter's digits and counts on, from the last digit, wrapping around at the end";
  let results = (outs Variadic<Index>:$digits);
  let assemblyFormat = "`` custom<Names>($result_names) $counter `` custom<IndexResults>(type($digits)) attr-dict";
}

def Tile_ForOp : Tile_NamingOp<"for", (ins Variadic<Index>:$indices, Tile_Map:$bounds), [NoTerminator, SingleBlock]> {
  let summary = "A loop";
  let description = [{
    ```mlir
    tile.for %tile = %block to 98 step %blocks { … }
    ```
  }];
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "custom<Loop>($indices, $bounds, $argument_names, $body) attr-dict";
}

def Tile_IfOp : Tile_Op<"if", [NoTerminator, SingleBlock]> {
  let summary = "A branch on `<` or `==`";
  let description = [{
    ```mlir
    tile.if %turn == %group { … } else { … }
    ```
  }];
  let arguments = (ins Variadic<Index>:$indices, Tile_Map:$condition, UnitAttr:$equal);
  let regions = (region SizedRegion<1>:$then, MaxSizedRegion<1>:$otherwise);
  let assemblyFormat = "custom<Condition>($indices, $condition, $equal) $then (`else` $otherwise^)? attr-dict";
}

def Tile_AcquireOp : Tile_PipelineOp<"acquire"> { let summary = "The producer waits until the next stage to fill is empty"; }

def Tile_LoadOp : Tile_Op<"load", [AttrSizedOperandSegments]> {
  let summary = "Starts a TMA load of a view's box into a buffer, from some row on";
  let description = [{
    ```mlir
    tile.load %image[%n, %h, %w, %c] offsets [%r, %s] -> %a[0] on %pipe
    ```

    The acquired stage of the pipeline is full only once it has landed. `offsets` are an im2col load's tap.
  }];
  let arguments = (ins Tile_View:$view, Variadic<Index>:$at_indices, Variadic<Index>:$offset_indices, Tile_Buffer:$buffer,
                       Variadic<Index>:$row_indices, Tile_Pipeline:$pipeline, Tile_Map:$at,
                       OptionalAttr<Tile_Map>:$offsets, Tile_Map:$row);
  let assemblyFormat = [{
    $view `` custom<Indices>($at_indices, $at) `` custom<Offsets>($offset_indices, $offsets)
    `->` $buffer `` custom<Indices>($row_indices, $row) `on` $pipeline attr-dict
  }];
}

def Tile_CopyAsyncOp : Tile_Op<"copy_async", [AttrSizedOperandSegments]> {
  let summary = "All threads fill a buffer with `cp.async`, in pieces of 16 bytes";
  let description = [{
    ```mlir
    %i = tile.iota 64
    %j = tile.iota 32 step 8
    tile.copy_async %filter[%n + %i, %tap, %c + %j] -> %b[%i, %j] if %step < 18
    ```

    The coordinates are those of each piece's first element. Where the condition fails, it writes zeros.
  }];
  let arguments = (ins Tile_View:$view, Variadic<Index>:$at_indices, Tile_Buffer:$buffer, Index:$row, Index:$k,
                       Variadic<Index>:$condition_indices, Tile_Map:$at, OptionalAttr<Tile_Map>:$condition,
                       UnitAttr:$equal);
  let assemblyFormat = [{
    $view `` custom<Indices>($at_indices, $at) `->` $buffer `[` $row `,` $k `]`
    `` custom<Guard>($condition_indices, $condition, $equal) attr-dict
  }];
}

def Tile_CommitOp : Tile_PipelineOp<"commit"> { let summary = "Ends a stage's loads; later ones go to the next stage"; }

def Tile_WaitOp : Tile_PipelineOp<"wait", (ins OptionalAttr<I64Attr>:$pending), "(`pending` $pending^)?"> {
  let summary = "Waits until the current stage is full";
  let description = [{
    Under `cp_async`, each thread waits until its own copies of no more than `pending` stages are under way. A
    `tile.barrier` must follow.
  }];
}

def Tile_AdvanceOp : Tile_PipelineOp<"advance", (ins Variadic<Index>:$indices, Tile_Map:$by), "`by` custom<Index>($indices, $by)"> {
  let summary = "Makes a later stage the role's current one";
}

def Tile_ReleaseOp : Tile_PipelineOp<"release", (ins UnitAttr:$previous), "(`previous` $previous^)?"> {
  let summary = "Gives the current stage back to the producer, or the `previous` one, from before the last advance";
}

def Tile_DrainOp : Tile_PipelineOp<"drain"> {
  let summary = "Each thread waits for all its copies, and the pipeline starts again at its first stage";
}

def Tile_BarrierOp : Tile_Op<"barrier"> {
  let summary = "Waits for all threads of a block role";
  let assemblyFormat = "attr-dict";
}

def Tile_OrderedOp : Tile_RegionOp<"ordered"> {
  let summary = "The consumer's warpgroups run this one at a time, in turns";
  let description = [{
    It makes a ping-pong: one warpgroup's main loop runs beside another's epilogue.
  }];
}

def Tile_ApplyOp : Tile_Op<"apply", [AttrSizedOperandSegments]> {
  let summary = "Rewrites a warpgroup's rows of a buffer by a prologue";
  let description = [{
    ```mlir
    tile.apply %scaled[%m + %group * 64, %chunk * 64] -> %a[%group * 64] rows 64
    ```

    The coordinates say where in the prologue's tensor those rows were loaded from: a row, counted over all dimensions
    but the last, and a column. What falls outside the tensor stays as it is. A `tile.publish` must follow.
  }];
  let arguments = (ins Tile_Prologue:$prologue, Variadic<Index>:$indices, Tile_Buffer:$buffer,
                       Variadic<Index>:$row_indices, Tile_Map:$at, Tile_Map:$row, I64Attr:$rows);
  let assemblyFormat = [{
    $prologue `` custom<Indices>($indices, $at) `->` $buffer `` custom<Indices>($row_indices, $row) `rows` $rows attr-dict
  }];
}

def Tile_AccumulatorOp : Tile_ValueOp<"accumulator", Tile_Accumulator,
    (ins Convoy_Keyword:$unit, UnitAttr:$zeroed, TypeAttr:$type),
    "custom<Keyword>($unit) (`zeroed` $zeroed^)? attr-dict `:` $type"> {
  let summary = "An M by N matrix in the role's registers";
  let description = [{
    ```mlir
    %acc = tile.accumulator wgmma zeroed : tensor<64x128xf32>
    ```

    The unit that multiplies into it is `wgmma` in a consumer, and `mma_sync` or `fma` in a block role. The first
    two read f32 as TF32.
  }];
}

def Tile_MmaOp : Tile_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "Adds A times B to an accumulator, over all of their buffers' K";
  let description = [{
    ```mlir
    tile.mma %acc, %a[%group * 64], %b[0] overwrite
    ```

    A is M rows of its buffer from the given one on, and B is N rows. `overwrite` takes the place of zeroing.
  }];
  let arguments = (ins Tile_Accumulator:$accumulator, Tile_Buffer:$a, Variadic<Index>:$a_indices, Tile_Buffer:$b,
                       Variadic<Index>:$b_indices, Tile_Map:$a_row, Tile_Map:$b_row, UnitAttr:$overwrite);
  let assemblyFormat = [{
    $accumulator `,` $a `` custom<Indices>($a_indices, $a_row) `,` $b `` custom<Indices>($b_indices, $b_row)
    (`overwrite` $overwrite^)? attr-dict
  }];
}

def Tile_MmaGroupOp : Tile_RegionOp<"mma_group"> { let summary = "Starts some `wgmma`s, which end together and later"; }

def Tile_MmaWaitOp : Tile_Op<"mma_wait"> {
  let summary = "Waits until no more than `pending` groups of `wgmma`s are under way";
  let arguments = (ins I64Attr:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Tile_PromoteOp : Tile_Op<"promote"> {
  let summary = "Adds an accumulator to some rows of another, outside the tensor cores";
  let description = [{
    ```mlir
    tile.promote %partial into %acc row 64
    ```

    The tensor cores keep 14 bits of a sum of FP8 products. A kernel that may put more than 128 of those into one
    accumulator needs `--allow-fast-fp8`.
  }];
  let arguments = (ins Tile_Accumulator:$partial, Tile_Accumulator:$total, I64Attr:$row);
  let assemblyFormat = "$partial `into` $total `row` $row attr-dict";
}

def Tile_ShiftOp : Tile_ValueOp<"shift", Tile_Accumulator, (ins Tile_Accumulator:$accumulator, I64Attr:$columns),
    "$accumulator `by` $columns attr-dict"> {
  let summary = "Takes an accumulator's first columns out of it; the others move up, and zeros follow them";
}

def Tile_SendOp : Tile_Op<"send"> {
  let summary = "Cuts an accumulator's columns into slices, and sends one to each of the cluster's first blocks";
  let arguments = (ins Tile_Accumulator:$accumulator, I64Attr:$slices);
  let assemblyFormat = "$accumulator `slices` $slices attr-dict";
}

def Tile_ReceiveOp : Tile_ValueOp<"receive", Tile_Accumulator, (ins Tile_Accumulator:$sent), "$sent attr-dict"> {
  let summary = "Waits for this block's slice of a sent accumulator from every block, and adds them in order";
}

def Tile_OutputOp : Tile_ValueOp<"output", Tile_Output,
    (ins Tile_Epilogue:$epilogue, Variadic<Index>:$indices, Index:$row, Index:$column, Optional<Tile_Pipeline>:$via,
         Tile_Map:$at),
    "$epilogue `` custom<Indices>($indices, $at) `over` $row `,` $column (`via` $via^)? attr-dict",
    [AttrSizedOperandSegments]> {
  let summary = "Says where an accumulator will go, and starts to fetch the epilogue's side inputs from there";
  let description = [{
    ```mlir
    %out = tile.output %relu[%m + %i, %n + %j] over %i, %j
    ```

    What falls outside the epilogue's sizes is dropped. Values pass through each warp's own shared memory, or
    `via` that of a drained pipeline.
  }];
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Applies the epilogue to an accumulator, and writes it to an output";
  let arguments = (ins Tile_Accumulator:$accumulator, Tile_Output:$output);
  let assemblyFormat = "$accumulator `->` $output attr-dict";
}

def Tile_KeepOp : Tile_Op<"keep"> {
  let summary = "As `tile.store`, and also leaves the epilogue's values in a buffer, to be the A of a later MMA";
  let description = [{
    ```mlir
    tile.keep %acc -> %out, %kept[%group * 128]
    ```

    The buffer is in no pipeline. The columns are cut into chunks of its K, which take the accumulator's M rows each, one
    after the other from the given row on. What falls outside the epilogue's sizes is zero there. A `tile.mma_wait` must
    have seen the end of any MMA that reads those rows.
  }];
  let arguments = (ins Tile_Accumulator:$accumulator, Tile_Output:$output, Tile_Buffer:$buffer,
                       Variadic<Index>:$indices, Tile_Map:$row);
  let assemblyFormat = "$accumulator `->` $output `,` $buffer `` custom<Indices>($indices, $row) attr-dict";
}

def Tile_HoldOp : Tile_Op<"hold"> {
  let summary = "As `tile.store` of a transient, whose values stay in registers for another epilogue";
  let description = [{
    ```mlir
    tile.hold %acc -> %out
    ```

    A transient has one. A `tile.output` whose epilogue reads the transient must follow it in the same block, with the same
    shape and for the same elements.
  }];
  let arguments = (ins Tile_Accumulator:$accumulator, Tile_Output:$output);
  let assemblyFormat = "$accumulator `->` $output attr-dict";
}

def Tile_PublishOp : Tile_Op<"publish"> {
  let summary = "Waits until the warpgroup's `wgmma`s can read all that it has kept or rewritten";
  let assemblyFormat = "attr-dict";
}

def Tile_TotalOp : Tile_Op<"total"> {
  let summary = "Writes an epilogue's reductions, for the columns from these coordinates on";
  let description = [{
    All of a block's stores must have been to those columns, and so must those of the blocks whose numbers differ by
    the kernel's `multiple`. The last of these blocks to arrive adds all their totals, in a fixed order.
  }];
  let arguments = (ins Tile_Epilogue:$epilogue, Variadic<Index>:$indices, Tile_Map:$at);
  let assemblyFormat = "$epilogue `` custom<Indices>($indices, $at) attr-dict";
}
