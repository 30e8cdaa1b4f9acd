// Each limit, just at it and just over it.
// RUN: grep -v expected- %s | conv-opt --conv-fuse-epilogue=max-ops=2 2>&1 | FileCheck %s --check-prefix=AT --implicit-check-not=remark
// RUN: conv-opt %s --conv-fuse-epilogue=max-ops=1 --verify-diagnostics | FileCheck %s --check-prefix=OVER
// RUN: conv-opt %s --conv-fuse-elementwise=max-ops=2 | FileCheck %s --check-prefix=AT
// RUN: conv-opt %s --conv-fuse-elementwise=max-ops=1 | FileCheck %s --check-prefix=OVER

!t = tensor<2x8x4xf16>

// AT: math.exp %{{.*}} : f16
// OVER: math.exp %{{.*}} : tensor
func.func @main(%x: !t, %w: tensor<4x1x4xf16>) -> !t {
  // expected-remark @+1 {{since an epilogue takes at most 1 ops (max-ops)}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, tensor<4x1x4xf16>) -> !t
  %1 = math.tanh %0 : !t
  %2 = math.exp %1 : !t
  return %2 : !t
}
