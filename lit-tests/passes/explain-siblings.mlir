// Each sibling's transposed result is listed under that sibling, though both transposes follow the last.
// RUN: convoy explain %s --backend nvptx --target sm_90a --no-chains | FileCheck %s

// CHECK: c64 k24 7x7
// CHECK: a transpose to tensor<1x24x7x7xf16> after it
// CHECK: c64 k32 7x7
// CHECK: a transpose to tensor<1x32x7x7xf16> after it
!x = tensor<1x64x7x7xf16>
!v = tensor<24x64x1x1xf16>
!w = tensor<32x64x1x1xf16>
func.func @main(%x: !x) -> (tensor<1x24x7x7xf16>, tensor<1x32x7x7xf16>) {
  %v = arith.constant dense<1.0> : !v
  %w = arith.constant dense<1.0> : !w
  %0 = conv.forward %x, %v layout(nchw, kcrs -> nchw) : (!x, !v) -> tensor<1x24x7x7xf16>
  %1 = conv.forward %x, %w layout(nchw, kcrs -> nchw) : (!x, !w) -> tensor<1x32x7x7xf16>
  return %0, %1 : tensor<1x24x7x7xf16>, tensor<1x32x7x7xf16>
}
