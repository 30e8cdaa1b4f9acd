// RUN: conv-opt %s --conv-lower-precision --verify-diagnostics | FileCheck %s
// RUN: grep -v expected- %s | conv-opt --conv-lower-precision=type=bf16 2>&1 | FileCheck %s --check-prefix=BF16 --implicit-check-not=remark
// RUN: not conv-opt %s --conv-lower-precision=type=i8 2>&1 | FileCheck %s --check-prefix=WRONG

// WRONG: possible values: f16, bf16

!t = tensor<2x8x2xf32>
!w = tensor<2x1x2xf32>

// CHECK-LABEL: @model(%arg0: tensor<2x8x2xf32>, %arg1: tensor<2xf32>) -> tensor<2x2xf32>
// CHECK-NEXT: conv.convert %arg0 : tensor<2x8x2xf32> -> tensor<2x8x2xf16>
// CHECK-NEXT: arith.constant {{.*}} : tensor<2x1x2xf16>
// CHECK-NEXT: conv.forward {{.*}} -> tensor<2x8x2xf16>
// CHECK-NEXT: math.rsqrt %arg1 : tensor<2xf32>
// CHECK-NEXT: conv.convert %{{.*}} : tensor<2xf32> -> tensor<2xf16>
// CHECK-NEXT: conv.broadcast
// CHECK-NEXT: arith.mulf {{.*}} : tensor<2x8x2xf16>
// CHECK-NEXT: conv.reduce mean {{.*}} -> tensor<2x2xf16>
// CHECK-NEXT: conv.convert
// CHECK-NEXT: conv.softmax {{.*}} : tensor<2x2xf32>
// BF16: conv.forward {{.*}} -> tensor<2x8x2xbf16>
func.func @model(%x: !t, %variance: tensor<2xf32>) -> tensor<2x2xf32> {
  %w = arith.constant dense<[[[0.1, 0.2]], [[0.3, 65504.0]]]> : !w
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = math.rsqrt %variance : tensor<2xf32>
  %2 = conv.broadcast %1 dims [2] : tensor<2xf32> -> !t
  %3 = arith.mulf %0, %2 : !t
  %4 = conv.reduce sum %3 dims [1] : !t -> tensor<2x2xf32>
  %count = arith.constant dense<8.0> : tensor<2x2xf32>
  %5 = arith.divf %4, %count : tensor<2x2xf32>
  %6 = conv.softmax %5 dim 1 : tensor<2x2xf32>
  return %6 : tensor<2x2xf32>
}

// CHECK-LABEL: @out_of_range
// CHECK: conv.forward {{.*}} -> tensor<2x8x2xf32>
// CHECK: conv.forward {{.*}} -> tensor<2x8x2xf16>
// CHECK: conv.reduce sum {{.*}} -> tensor<2x2xf32>
// CHECK: arith.addf {{.*}} : tensor<2x8x2xf32>
// BF16: arith.addf {{.*}} : tensor<2x8x2xbf16>
func.func @out_of_range(%x: !t, %w: !w) -> (!t, tensor<2x2xf32>) {
  %large = arith.constant dense<[[[0.1, 0.2]], [[0.3, 65520.0]]]> : !w
  %tiny = arith.constant dense<1.0e-12> : !t
  // expected-remark-re @+1 {{kept in f32: conv.forward at {{.*}} has a constant outside the range of f16}}
  %0 = conv.forward %x, %large layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  // expected-remark @+1 {{kept in f32: arith.addf}}
  %1 = conv.forward %0, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %2 = conv.reduce sum %1 dims [1] : !t -> tensor<2x2xf32>
  %3 = arith.addf %1, %tiny : !t
  return %3, %2 : !t, tensor<2x2xf32>
}

// CHECK-LABEL: @requantization_stays
// CHECK-NOT: f16
func.func @requantization_stays(%x: tensor<2x8x2xi8>, %w: tensor<2x1x2xi8>, %scale: !t) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<2x8x2xi8>, tensor<2x1x2xi8>) -> tensor<2x8x2xi32>
  %1 = conv.convert %0 : tensor<2x8x2xi32> -> !t
  %2 = arith.mulf %1, %scale : !t
  return %2 : !t
}
