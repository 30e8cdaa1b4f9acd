// RUN: conv-opt %s --split-input-file --convert-conv-to-exec=target=sm_80 | FileCheck %s

// CHECK-LABEL: func.func @narrow_indices(
// CHECK: arith.cmpi ult, {{.*}} : i32
// CHECK: llvm.load {{.*}} {alignment = 16 : i64} : {{.*}} -> vector<8xf16>
func.func @narrow_indices(%x: tensor<1073741824xf16>) -> tensor<1073741824xf16> {
  %0 = arith.negf %x : tensor<1073741824xf16>
  return %0 : tensor<1073741824xf16>
}

// -----

// CHECK-LABEL: func.func @wide_indices(
// CHECK: arith.cmpi ult, {{.*}} : i64
func.func @wide_indices(%x: tensor<1073741832xf16>) -> tensor<1073741832xf16> {
  %0 = arith.negf %x : tensor<1073741832xf16>
  return %0 : tensor<1073741832xf16>
}

// -----

// A small result needs wide indices too, if its operand does.
// CHECK-LABEL: func.func @wide_operand(
// CHECK: arith.cmpi ult, {{.*}} : i64
func.func @wide_operand(%x: tensor<4x1073741824xi8>) -> tensor<4x16xi8> {
  %0 = conv.slice %x start [0, 0] limit [4, 16] : tensor<4x1073741824xi8> -> tensor<4x16xi8>
  return %0 : tensor<4x16xi8>
}

// -----

// The loads are only as wide as the slice's start allows.
// CHECK-LABEL: func.func @unaligned(
// CHECK-COUNT-2: llvm.load {{.*}} {alignment = 8 : i64} : {{.*}} -> vector<2xi32>
// CHECK: llvm.store {{.*}} {alignment = 16 : i64} : vector<4xi32>
func.func @unaligned(%x: tensor<66xf32>) -> tensor<64xf32> {
  %0 = conv.slice %x start [2] limit [66] : tensor<66xf32> -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// -----

// Three planes become pixels by whole vectors on both sides.
// CHECK-LABEL: func.func @three_channels(
// CHECK-COUNT-3: llvm.load {{.*}} {alignment = 16 : i64}
// CHECK-COUNT-3: llvm.store {{.*}} {alignment = 16 : i64}
func.func @three_channels(%x: tensor<2x3x16x16xf16>) -> tensor<2x16x16x3xf16> {
  %0 = conv.transpose %x dims [0, 2, 3, 1] : tensor<2x3x16x16xf16> -> tensor<2x16x16x3xf16>
  return %0 : tensor<2x16x16x3xf16>
}

// -----

// CHECK-LABEL: func.func @long_sum(
// CHECK: exec.launch @reduce_{{.*}}blocks = 256,{{.*}} memref<256x1xf32>
// CHECK: exec.launch @reduce_{{.*}}blocks = 1,
func.func @long_sum(%x: tensor<67108864xf16>) -> tensor<f16> {
  %0 = conv.reduce sum %x dims [0] : tensor<67108864xf16> -> tensor<f16>
  return %0 : tensor<f16>
}

// -----

// CHECK-LABEL: func.func @short_sum(
// CHECK: exec.launch @reduce_
// CHECK-NEXT: return
func.func @short_sum(%x: tensor<4096xf16>) -> tensor<f16> {
  %0 = conv.reduce sum %x dims [0] : tensor<4096xf16> -> tensor<f16>
  return %0 : tensor<f16>
}

// -----

// Padding that would overflow, were it counted in elements of the whole row.
// CHECK-LABEL: func.func @far_padding(
// CHECK: exec.launch @pad_
func.func @far_padding(%x: tensor<1x2097152x2097152xi8>) -> tensor<1x2097152x2097152xi8> {
  %0 = conv.pad %x low [2147483647, 0, 0] high [-2147483647, 0, 0]
       : tensor<1x2097152x2097152xi8> -> tensor<1x2097152x2097152xi8>
  return %0 : tensor<1x2097152x2097152xi8>
}
