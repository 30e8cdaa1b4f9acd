// RUN: conv-opt %s --conv-fold-constants='max-growth=2 max-elements=8' | FileCheck %s

// CHECK-LABEL: @chain
// CHECK-NEXT: arith.constant dense<{{\[\[}}10, 60], [20, 80]]> : tensor<2x2xi32>
// CHECK-NEXT: return
func.func @chain() -> tensor<2x2xi32> {
  %w = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %scale = arith.constant dense<[10, 20]> : tensor<2xi32>
  %0 = conv.transpose %w dims [1, 0] : tensor<2x2xi8> -> tensor<2x2xi8>
  %1 = conv.convert %0 : tensor<2x2xi8> -> tensor<2x2xi32>
  %2 = conv.broadcast %scale dims [1] : tensor<2xi32> -> tensor<2x2xi32>
  %3 = arith.muli %1, %2 : tensor<2x2xi32>
  return %3 : tensor<2x2xi32>
}

!huge = tensor<1000000x1000000xf32>

// CHECK-LABEL: @splats_stay_splats
// CHECK-NEXT: arith.constant dense<9.000000e+00> : tensor<1000000x1000000xf32>
// CHECK-NEXT: return
func.func @splats_stay_splats() -> !huge {
  %c = arith.constant dense<3.0> : tensor<f32>
  %0 = conv.broadcast %c dims [] : tensor<f32> -> !huge
  %1 = arith.mulf %0, %0 : !huge
  return %1 : !huge
}

// CHECK-LABEL: @broadcasts_stay_broadcasts
// CHECK-NEXT: arith.constant dense<[-1.000000e+00, -2.000000e+00]>
// CHECK-NEXT: conv.broadcast
// CHECK-NEXT: math.exp
func.func @broadcasts_stay_broadcasts() -> tensor<3x2xf32> {
  %c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = arith.negf %c : tensor<2xf32>
  %1 = conv.broadcast %0 dims [1] : tensor<2xf32> -> tensor<3x2xf32>
  %2 = math.exp %1 : tensor<3x2xf32>
  return %2 : tensor<3x2xf32>
}

// CHECK-LABEL: @growth
// CHECK: arith.constant dense<[1, 2, 0, 0]>
// CHECK-NEXT: conv.pad {{.*}} -> tensor<5xi8>
func.func @growth() -> (tensor<4xi8>, tensor<5xi8>) {
  %c = arith.constant dense<[1, 2]> : tensor<2xi8>
  %0 = conv.pad %c low [0] high [2] : tensor<2xi8> -> tensor<4xi8>
  %1 = conv.pad %c low [0] high [3] : tensor<2xi8> -> tensor<5xi8>
  return %0, %1 : tensor<4xi8>, tensor<5xi8>
}

// CHECK-LABEL: @elements
// CHECK: arith.constant dense<8> : tensor<i32>
// CHECK-NEXT: conv.reduce sum {{.*}} : tensor<9xi32>
func.func @elements() -> (tensor<i32>, tensor<i32>) {
  %at = arith.constant dense<1> : tensor<8xi32>
  %over = arith.constant dense<1> : tensor<9xi32>
  %0 = conv.reduce sum %at dims [0] : tensor<8xi32> -> tensor<i32>
  %1 = conv.reduce sum %over dims [0] : tensor<9xi32> -> tensor<i32>
  return %0, %1 : tensor<i32>, tensor<i32>
}

// CHECK-LABEL: @data_not_in_the_file
// CHECK: arith.negf
func.func @data_not_in_the_file() -> tensor<2xf32> {
  %c = arith.constant dense_resource<elided> : tensor<2xf32>
  %0 = arith.negf %c : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// A constant comes to lie as it is read, and an argument stays as it is.
// CHECK-LABEL: @read_in_step
// CHECK: %[[C:.*]] = arith.constant dense<{{\[}}[1, 4], [2, 5], [3, 6]]>
// CHECK: conv.map {{.*}} = %[[C]] dims [1, 2] : tensor<3x2xi32>, {{.*}} = %arg0 dims [2, 1] : tensor<2x3xi32>)
func.func @read_in_step(%x: tensor<2x3xi32>) -> tensor<4x3x2xi32> {
  %c = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %0 = conv.map -> tensor<4x3x2xi32> (%a = %c dims [2, 1] : tensor<2x3xi32>, %b = %x dims [2, 1] : tensor<2x3xi32>) {
    %1 = arith.addi %a, %b : i32
    conv.yield %1 : i32
  }
  return %0 : tensor<4x3x2xi32>
}
