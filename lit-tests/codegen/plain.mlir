// RUN: conv-opt %s --split-input-file --convert-conv-to-exec=target=sm_80 --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @whole(
// CHECK-NEXT: exec.launch @plain_
// CHECK-NEXT: return
func.func @whole(%x: tensor<2x64x1xf32>, %dy: tensor<2x64x2xf32>) -> tensor<2x1x1xf32> {
  %0 = conv.backward_filter %x, %dy layout(nwc, ksc -> nwc) schedule plain<parts = 1>
       : (tensor<2x64x1xf32>, tensor<2x64x2xf32>) -> tensor<2x1x1xf32>
  return %0 : tensor<2x1x1xf32>
}

// -----

// CHECK-LABEL: func.func @most_parts(
// CHECK: exec.launch @plain_{{.*}} memref<4096x2x1x1xf32>
// CHECK: exec.launch @reduce_
func.func @most_parts(%x: tensor<2x64x1xf32>, %dy: tensor<2x64x2xf32>) -> tensor<2x1x1xf32> {
  %0 = conv.backward_filter %x, %dy layout(nwc, ksc -> nwc) schedule plain<parts = 4096>
       : (tensor<2x64x1xf32>, tensor<2x64x2xf32>) -> tensor<2x1x1xf32>
  return %0 : tensor<2x1x1xf32>
}

// -----

func.func @no_parts(%x: tensor<2x64x1xf32>, %dy: tensor<2x64x2xf32>) -> tensor<2x1x1xf32> {
  // expected-error @below {{parts is 0, but must be in 1..=4096}}
  %0 = conv.backward_filter %x, %dy layout(nwc, ksc -> nwc) schedule plain<parts = 0>
       : (tensor<2x64x1xf32>, tensor<2x64x2xf32>) -> tensor<2x1x1xf32>
  return %0 : tensor<2x1x1xf32>
}

// -----

func.func @too_many_parts(%x: tensor<2x64x1xf32>, %dy: tensor<2x64x2xf32>) -> tensor<2x1x1xf32> {
  // expected-error @below {{parts is 4097, but must be in 1..=4096}}
  %0 = conv.backward_filter %x, %dy layout(nwc, ksc -> nwc) schedule plain<parts = 4097>
       : (tensor<2x64x1xf32>, tensor<2x64x2xf32>) -> tensor<2x1x1xf32>
  return %0 : tensor<2x1x1xf32>
}
