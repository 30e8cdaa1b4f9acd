// RUN: conv-opt %s --conv-fuse-shuffles | FileCheck %s

// CHECK-LABEL: @with_its_split
// CHECK-NOT: conv.concatenate
// CHECK: conv.map -> tensor<2x8x29x2xf16>
// CHECK-DAG: conv.slice {{.*}} start [0, 0] limit [8, 58]
// CHECK-DAG: conv.slice {{.*}} start [8, 0] limit [16, 58]
func.func @with_its_split(%a: tensor<8x58xf16>, %b: tensor<8x58xf16>) -> (tensor<8x58xf16>, tensor<8x58xf16>) {
  %0 = conv.concatenate %a, %b dim 1 : (tensor<8x58xf16>, tensor<8x58xf16>) -> tensor<8x116xf16>
  %1 = conv.reshape %0 : tensor<8x116xf16> -> tensor<8x2x58xf16>
  %2 = conv.transpose %1 dims [0, 2, 1] : tensor<8x2x58xf16> -> tensor<8x58x2xf16>
  %3 = conv.reshape %2 : tensor<8x58x2xf16> -> tensor<8x116xf16>
  %4 = conv.slice %3 start [0, 0] limit [8, 58] : tensor<8x116xf16> -> tensor<8x58xf16>
  %5 = conv.slice %3 start [0, 58] limit [8, 116] : tensor<8x116xf16> -> tensor<8x58xf16>
  return %4, %5 : tensor<8x58xf16>, tensor<8x58xf16>
}

// CHECK-LABEL: @split_within_a_pair
// CHECK: conv.map -> tensor<1x8x5x2xf16>
// CHECK: conv.slice {{.*}} start [0, 5] limit [8, 10]
func.func @split_within_a_pair(%a: tensor<8x5xf16>, %b: tensor<8x5xf16>) -> (tensor<8x5xf16>, tensor<8x5xf16>) {
  %0 = conv.concatenate %a, %b dim 1 : (tensor<8x5xf16>, tensor<8x5xf16>) -> tensor<8x10xf16>
  %1 = conv.reshape %0 : tensor<8x10xf16> -> tensor<8x2x5xf16>
  %2 = conv.transpose %1 dims [0, 2, 1] : tensor<8x2x5xf16> -> tensor<8x5x2xf16>
  %3 = conv.reshape %2 : tensor<8x5x2xf16> -> tensor<8x10xf16>
  %4 = conv.slice %3 start [0, 0] limit [8, 5] : tensor<8x10xf16> -> tensor<8x5xf16>
  %5 = conv.slice %3 start [0, 5] limit [8, 10] : tensor<8x10xf16> -> tensor<8x5xf16>
  return %4, %5 : tensor<8x5xf16>, tensor<8x5xf16>
}

// CHECK-LABEL: @aligned_parts
// CHECK: conv.concatenate
// CHECK: conv.transpose
func.func @aligned_parts(%a: tensor<8x56xf16>, %b: tensor<8x56xf16>) -> (tensor<8x56xf16>, tensor<8x56xf16>) {
  %0 = conv.concatenate %a, %b dim 1 : (tensor<8x56xf16>, tensor<8x56xf16>) -> tensor<8x112xf16>
  %1 = conv.reshape %0 : tensor<8x112xf16> -> tensor<8x2x56xf16>
  %2 = conv.transpose %1 dims [0, 2, 1] : tensor<8x2x56xf16> -> tensor<8x56x2xf16>
  %3 = conv.reshape %2 : tensor<8x56x2xf16> -> tensor<8x112xf16>
  %4 = conv.slice %3 start [0, 0] limit [8, 56] : tensor<8x112xf16> -> tensor<8x56xf16>
  %5 = conv.slice %3 start [0, 56] limit [8, 112] : tensor<8x112xf16> -> tensor<8x56xf16>
  return %4, %5 : tensor<8x56xf16>, tensor<8x56xf16>
}
