// RUN: convoy compile %s --backend nvptx --emit mlir | FileCheck %s
// RUN: convoy compile %s --backend nvptx --emit mlir --no-dependent-launch | FileCheck %s --check-prefix=LATE
// LATE-NOT: prefetch

// A constant is asked for ahead of the wait for the kernel before, and an argument is not.
// CHECK: llvm.func @map_
// CHECK: prefetch.L2
// CHECK-NOT: prefetch.L2
// CHECK: nvvm.griddepcontrol wait

// Kernels that stream 32 MiB number their blocks from either end in turns, and one on 16 MiB does not count.
// CHECK: nvvm.read.ptx.sreg.nctaid.x
// CHECK: llvm.func @pool_
// CHECK-NOT: nctaid
// CHECK: llvm.func @pool_
// CHECK: nctaid
// CHECK: llvm.func @pool_
// CHECK-NOT: nctaid
!large = tensor<8x256x256x32xf16>
!small = tensor<8x128x256x32xf16>
func.func @main(%x: !large) -> !small {
  %bias = arith.constant dense<"0x003C004000420044004500460047004800488048004980490049804A004A804B003C004000420044004500460047004800488048004980490049804A004A804B"> : tensor<32xf16>
  %0 = conv.broadcast %bias dims [3] : tensor<32xf16> -> !large
  %1 = arith.addf %x, %0 : !large
  %2 = conv.pool max %1 window [1, 1, 3, 1] pad [[0, 0], [0, 0], [1, 1], [0, 0]] : !large -> !large
  %3 = conv.pool max %2 window [1, 2, 1, 1] stride [1, 2, 1, 1] : !large -> !small
  %4 = conv.pool max %3 window [1, 1, 3, 1] pad [[0, 0], [0, 0], [1, 1], [0, 0]] : !small -> !small
  return %4 : !small
}
