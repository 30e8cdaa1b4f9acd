// RUN: conv-opt %s --conv-explain-pipeline='backend=cudnn' -o /dev/null 2>&1 | FileCheck %s
// RUN: conv-opt %s > %t
// RUN: conv-opt %s --conv-explain 2> /dev/null | diff %t -

!t = tensor<8x16x32x32xf16>
!w = tensor<16x16x1x1xf16>

func.func @main(%x: !t, %w: !w) -> (!t, !t) {
  // CHECK: explain.mlir:[[#AT:@LINE+8]]:8: remark: not fused: math.exp at {{.*}}, since {{.*}} also needs a value
  // CHECK: explain.mlir:[[#AT]]:8: remark: fused: relu
  // CHECK: remark: moves: a transpose to tensor<8x32x32x16xf16> before it, 524.3 kB
  // CHECK: remark: moves: a transpose to tensor<8x16x32x32xf16> after it, 524.3 kB
  // CHECK: remark: candidates: 1. cudnn
  // CHECK: remark: candidates: 2. cudnn-bare runs cudnn (524.8 kB), map (524.3 kB)
  // CHECK: remark: refusals:
  // CHECK: remark: work: 4.2 million operations, 524.8 kB; at least 0.175 µs on an H100, bound by memory
  %0 = conv.forward %x, %w layout(nchw, kcrs -> nchw) : (!t, !w) -> !t
  %1 = conv.clamp %0 [0.0, inf] : !t
  %2 = math.exp %1 : !t
  return %1, %2 : !t, !t
}
