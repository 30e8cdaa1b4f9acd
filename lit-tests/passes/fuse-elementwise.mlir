// RUN: conv-opt %s --conv-fuse-elementwise | FileCheck %s

!t = tensor<2x4xf32>

// CHECK-LABEL: @chain
// CHECK-NEXT: conv.map -> tensor<4x2xf32> (%{{.*}} = %arg0 dims [1, 0] : tensor<2x4xf32>, %{{.*}} = %arg1 dims [0] : tensor<4xf32>) {
// CHECK-NEXT:   %[[CENTRED:.*]] = arith.subf
// CHECK-NEXT:   arith.mulf %[[CENTRED]], %[[CENTRED]]
// CHECK-NEXT:   arith.constant 2.0
// CHECK-NEXT:   arith.divf
// CHECK-NEXT:   conv.yield
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @chain(%x: !t, %mean: tensor<4xf32>) -> tensor<4x2xf32> {
  %m = conv.broadcast %mean dims [1] : tensor<4xf32> -> !t
  %two = arith.constant dense<2.0> : !t
  %0 = arith.subf %x, %m : !t
  %1 = arith.mulf %0, %0 : !t
  %2 = arith.divf %1, %two : !t
  %3 = conv.transpose %2 dims [1, 0] : !t -> tensor<4x2xf32>
  return %3 : tensor<4x2xf32>
}

// CHECK-LABEL: @no_work_is_repeated
// CHECK-NEXT: %[[SHARED:.*]] = math.exp %arg0 : tensor
// CHECK-NEXT: %[[SMALL:.*]] = math.exp %arg1 : tensor
// CHECK-NEXT: conv.map {{.*}} = %[[SHARED]] {{.*}} = %[[SMALL]] dims [1]
// CHECK-NEXT:   arith.addf
func.func @no_work_is_repeated(%x: !t, %y: tensor<4xf32>) -> (!t, !t) {
  %0 = math.exp %x : !t
  %1 = math.exp %y : tensor<4xf32>
  %2 = conv.broadcast %1 dims [1] : tensor<4xf32> -> !t
  %3 = arith.addf %0, %2 : !t
  return %0, %3 : !t, !t
}

// CHECK-LABEL: @transposed_constant
// CHECK: conv.transpose
// CHECK-NOT: conv.map
func.func @transposed_constant(%x: tensor<2x2xi8>) -> tensor<2x2xi8> {
  %c = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %0 = conv.transpose %c dims [1, 0] : tensor<2x2xi8> -> tensor<2x2xi8>
  %1 = arith.addi %x, %0 : tensor<2x2xi8>
  return %1 : tensor<2x2xi8>
}
