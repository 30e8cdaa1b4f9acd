// RUN: conv-opt %s --conv-fuse-elementwise --conv-group-prologues='target=sm_90a' 2> %t.remarks | FileCheck %s
// RUN: FileCheck %s --check-prefix=WHY < %t.remarks
// RUN: conv-opt %s --conv-fuse-elementwise --conv-group-prologues='target=sm_80' | not grep conv.fusion

!x = tensor<16x28x28x256xf16>
!w = tensor<64x1x1x256xf16>
!y = tensor<16x28x28x64xf16>

// The image comes first among the fusion's operands, wherever it stood among the map's.
// CHECK-LABEL: @excite
// CHECK: conv.fusion (%{{.*}} = %arg1 : tensor<16x28x28x256xf16>, %{{.*}} = %arg0 : tensor<16x256xf16>,
// CHECK: conv.map
// CHECK: conv.forward
// CHECK-NEXT: conv.yield
// WHY: remark: with a prologue: about {{.*}} µs in one kernel, and {{.*}} µs in 2
func.func @excite(%scale: tensor<16x256xf16>, %x: !x, %w: !w) -> !y {
  %0 = conv.broadcast %scale dims [0, 3] : tensor<16x256xf16> -> !x
  %1 = arith.mulf %0, %x : !x
  %2 = conv.forward %1, %w layout(nhwc, krsc -> nhwc) : (!x, !w) -> !y
  return %2 : !y
}

// Every tile of columns would do the work again.
// CHECK-LABEL: @many_filters
// CHECK-NOT: conv.fusion
// WHY: remark: not fused with the elementwise work before it: about
func.func @many_filters(%x: !x, %w: tensor<4096x1x1x256xf16>) -> tensor<16x28x28x4096xf16> {
  %0 = math.tanh %x : !x
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) : (!x, tensor<4096x1x1x256xf16>) -> tensor<16x28x28x4096xf16>
  return %1 : tensor<16x28x28x4096xf16>
}

// CHECK-LABEL: @needed_elsewhere
// CHECK-NOT: conv.fusion
func.func @needed_elsewhere(%x: !x, %w: !w) -> (!x, !y) {
  %0 = math.absf %x : !x
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) : (!x, !w) -> !y
  return %0, %1 : !x, !y
}

// CHECK-LABEL: @two_images
// CHECK-NOT: conv.fusion
func.func @two_images(%x: !x, %other: !x, %w: !w) -> !y {
  %0 = arith.addf %x, %other : !x
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) : (!x, !w) -> !y
  return %1 : !y
}

// CHECK-LABEL: @other_type
// CHECK-NOT: conv.fusion
func.func @other_type(%x: tensor<16x28x28x256xf32>, %w: !w) -> !y {
  %0 = conv.convert %x : tensor<16x28x28x256xf32> -> !x
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) : (!x, !w) -> !y
  return %1 : !y
}

// CHECK-LABEL: @window
// CHECK-NOT: conv.fusion
func.func @window(%x: !x, %w: tensor<64x3x3x256xf16>) -> !y {
  %0 = math.absf %x : !x
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]] : (!x, tensor<64x3x3x256xf16>) -> !y
  return %1 : !y
}
