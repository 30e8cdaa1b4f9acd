// RUN: conv-opt %s --conv-lower-precision | FileCheck %s
// RUN: convoy run %s --precision f16 --backend interp | FileCheck %s --check-prefix=TAILS

!t = tensor<1x2x1xf32>
!w = tensor<1x1x1xf32>

// exp(12) is past f16's range. The logarithm of a sigmoid stays in f32, and SiLU is rounded once.
// CHECK: conv.forward {{.*}} -> tensor<1x2x1xf16>
// CHECK: math.exp {{.*}}xf32>
// CHECK: arith.divf {{.*}}xf32>
// CHECK: math.log {{.*}}xf32>
// CHECK: %[[SILU:.*]] = arith.mulf {{.*}}xf32>
// CHECK-NEXT: %[[NARROW:.*]] = conv.convert %[[SILU]] : {{.*}} -> tensor<1x2x1xf16>
// CHECK: arith.addf %[[NARROW]], %[[NARROW]] : tensor<1x2x1xf16>
// TAILS: [-12.0000{{[0-9]*}}, -20]
// TAILS: [-0.000147{{[0-9]*}}, -0.00000011{{[0-9]*}}]
func.func @main() -> (!t, !t) {
  %x = arith.constant dense<[[[-12.0], [-20.0]]]> : !t
  %w = arith.constant dense<1.0> : !w
  %one = arith.constant dense<1.0> : !t
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = arith.negf %0 : !t
  %2 = math.exp %1 : !t
  %3 = arith.addf %2, %one : !t
  %sigmoid = arith.divf %one, %3 : !t
  %log = math.log %sigmoid : !t
  %silu = arith.mulf %0, %sigmoid : !t
  %twice = arith.addf %silu, %silu : !t
  return %log, %twice : !t, !t
}
