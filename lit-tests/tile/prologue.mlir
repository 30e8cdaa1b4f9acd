// Each warpgroup rewrites its rows of a stage before it multiplies them.
// RUN: convoy compile %s --backend nvptx --emit tile -o %t.mlir && FileCheck %s < %t.mlir
// DEFINE: %{run} = convoy run - --backend sim --check 2>&1 | FileCheck %s --check-prefix
// RUN: cat %t.mlir | %{run}=RIGHT

// CHECK: %prologue = tile.prologue %x (%value: f16, %one_before1: f16 = %before1 dims [0, 3]) {
// CHECK: tile.wait %pipe
// CHECK-NEXT: tile.apply %prologue[{{.*}}, 0] -> %a[%warpgroup * 64] rows 64
// CHECK-NEXT: tile.publish
// CHECK-NEXT: tile.mma_group
// RIGHT: all 4800 elements match

// RUN: convoy compile %t.mlir --backend nvptx --emit ptx | FileCheck %s --check-prefix=PTX
// PTX: ld.shared.v
// PTX: st.shared.v
// PTX: fence.proxy.async
// PTX: wgmma.mma_async

// RUN: sed '/tile.apply/d' %t.mlir | not %{run}=WRONG
// WRONG: elements are wrong
// RUN: sed '/tile.publish/d' %t.mlir | not %{run}=UNPUBLISHED
// UNPUBLISHED: 'tile.mma' op race: consumer 0 reads %a while it may still be written
// RUN: sed '/tile.wait/d' %t.mlir | not %{run}=EARLY
// EARLY: 'tile.apply' op race: consumer 0 reads stage 0 of %pipe without holding it
// RUN: sed '/tile.apply/s/%%a.*rows/%%a[0] rows/' %t.mlir | not %{run}=SHARED
// SHARED: 'tile.apply' op race: consumer 1 rewrites %a while it may still be

// RUN: sed '/tile.apply/s/rows 64/rows 32/' %t.mlir | not %{run}=ROWS
// ROWS: 'tile.apply' op takes a multiple of 64 rows up to 512, not 32
// RUN: sed '/tile.apply/s/rows 64/rows 128/' %t.mlir | not %{run}=PAST
// PAST: 'tile.apply' op takes rows 0 to 191 of %a, which has 128
// RUN: sed '/tile.apply/s/, 0]/, 4]/' %t.mlir | not %{run}=COLUMN
// COLUMN: 'tile.apply' op its column must be a multiple of 8
// RUN: sed '/tile.prologue/s/%%x/%%y/' %t.mlir | not %{run}=RESULT
// RESULT: 'tile.prologue' op reads only the kernel's operands
// RUN: sed '/tile.prologue/s/0, 3/3, 0/' %t.mlir | not %{run}=DIMS
// DIMS: 'tile.prologue' op dimension 0 of tensor<6x120xf16> has size 6
!x = tensor<6x5x5x120xf16>
!s = tensor<6x120xf16>
!w = tensor<32x1x1x120xf16>
!y = tensor<6x5x5x32xf16>
func.func @main(%x: !x, %scale: !s, %w: !w) -> !y {
  %y = conv.fusion (%a = %x : !x, %s = %scale : !s, %b = %w : !w) -> !y
       schedule hopper<tile_m = 128, tile_n = 32, cooperative = 2> {
    %0 = conv.map -> !x (%value = %a : !x, %factor = %s dims [0, 3] : !s) {
      %product = arith.mulf %value, %factor : f16
      conv.yield %product : f16
    }
    %1 = conv.forward %0, %b layout(nhwc, krsc -> nhwc) : (!x, !w) -> !y
    conv.yield %1 : !y
  }
  return %y : !y
}
