// RUN: conv-opt %s --conv-fuse-epilogue --verify-diagnostics | FileCheck %s

!t = tensor<2x8x4xf16>
!w = tensor<4x1x4xf16>

// CHECK-LABEL: @bias_scale_relu
// CHECK-NEXT: conv.forward {{.*}} schedule mine<rows = 64> {{.*}} epilogue(%[[SUM:.*]]: f16, %[[B:.*]] = %arg2 dims [2] : tensor<4xf16>) {
// CHECK-NEXT:   arith.addf %[[SUM]], %[[B]]
// CHECK-NEXT:   arith.constant 5.000000e-01 : f16
// CHECK-NEXT:   arith.mulf
// CHECK-NEXT:   conv.clamp
// CHECK-NEXT:   conv.yield
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @bias_scale_relu(%x: !t, %w: !w, %bias: tensor<4xf16>) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) schedule mine<rows = 64> : (!t, !w) -> !t
  %b = conv.broadcast %bias dims [2] : tensor<4xf16> -> !t
  %half = arith.constant dense<0.5> : !t
  %1 = arith.addf %0, %b : !t
  %2 = arith.mulf %1, %half : !t
  %3 = conv.clamp %2 [0.0, inf] : !t
  return %3 : !t
}

// CHECK-LABEL: @gradients
// CHECK: conv.backward_input {{.*}} epilogue(%{{.*}}: f16, %{{.*}} = %arg0 :
// CHECK: conv.backward_filter {{.*}} epilogue(%{{.*}}: f16, %{{.*}} = %arg1 :
func.func @gradients(%x: !t, %w: !w, %dy: !t) -> (!t, !w) {
  %0 = conv.backward_input %dy, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = arith.mulf %0, %x : !t
  %2 = conv.backward_filter %x, %dy layout(nwc, ksc -> nwc) : (!t, !t) -> !w
  %3 = arith.subf %w, %2 : !w
  return %1, %3 : !t, !w
}

// CHECK-LABEL: @used_twice_inside
// CHECK-NEXT: conv.forward {{.*}} epilogue(%[[SUM:.*]]: f16) {
// CHECK-NEXT:   %[[GATE:.*]] = math.tanh %[[SUM]]
// CHECK-NEXT:   arith.mulf %[[SUM]], %[[GATE]]
func.func @used_twice_inside(%x: !t, %w: !w) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = math.tanh %0 : !t
  %2 = arith.mulf %0, %1 : !t
  return %2 : !t
}

// The earlier convolution keeps its own work, and stores it in i8: the later one widens it again.
// CHECK-LABEL: @residual
// CHECK-NEXT: %[[FIRST:.*]] = conv.forward %arg0, %arg1 {{.*}} -> tensor<2x8x4xi8> epilogue
// CHECK-NEXT:   math.tanh
// CHECK:      conv.forward %arg0, %arg2 {{.*}} epilogue(%{{.*}}: f16, %[[SIDE:.*]] = %[[FIRST]] :
// CHECK-NEXT:   conv.convert %[[SIDE]] : i8 -> f16
// CHECK-NEXT:   arith.addf
func.func @residual(%x: !t, %v: !w, %w: !w) -> !t {
  %0 = conv.forward %x, %v layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %2 = math.tanh %0 : !t
  %3 = conv.convert %2 round(even) : !t -> tensor<2x8x4xi8>
  %4 = conv.convert %3 : tensor<2x8x4xi8> -> !t
  %5 = arith.addf %4, %1 : !t
  return %5 : !t
}

// Work for each channel is not repeated for each element.
// CHECK-LABEL: @small_work_stays_outside
// CHECK-NEXT: %[[SCALE:.*]] = math.rsqrt %arg2 : tensor<4xf16>
// CHECK-NEXT: conv.forward {{.*}} = %[[SCALE]] dims [2]
func.func @small_work_stays_outside(%x: !t, %w: !w, %variance: tensor<4xf16>) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = math.rsqrt %variance : tensor<4xf16>
  %2 = conv.broadcast %1 dims [2] : tensor<4xf16> -> !t
  %3 = arith.mulf %0, %2 : !t
  return %3 : !t
}

// CHECK-LABEL: @used_elsewhere
// CHECK-NEXT: %[[FUSED:.*]] = conv.forward {{.*}} epilogue
// CHECK-NEXT:   math.tanh
// CHECK-NEXT:   conv.yield
// CHECK:      math.exp %[[FUSED]]
func.func @used_elsewhere(%x: !t, %w: !w) -> (!t, !t) {
  // expected-remark-re @+1 {{not fused: math.exp at {{.*}}, since func.return at {{.*}} also needs a value that the epilogue would hide}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = math.tanh %0 : !t
  %2 = math.exp %1 : !t
  return %1, %2 : !t, !t
}

// CHECK-LABEL: @reshaped
// CHECK: conv.forward %arg0, %arg1 {{.*}} epilogue
// CHECK-NOT: epilogue
// CHECK: math.exp %{{.*}} : tensor<16x4xf16>
func.func @reshaped(%x: !t, %w: !w) -> (tensor<2x1x8x4xf16>, tensor<16x4xf16>) {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = conv.reshape %0 : !t -> tensor<2x1x8x4xf16>
  %2 = math.exp %1 : tensor<2x1x8x4xf16>
  // expected-remark-re @+1 {{not fused: math.exp at {{.*}}, since conv.reshape at {{.*}} moves the elements first}}
  %3 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %4 = conv.reshape %3 : !t -> tensor<16x4xf16>
  %5 = math.exp %4 : tensor<16x4xf16>
  return %2, %5 : tensor<2x1x8x4xf16>, tensor<16x4xf16>
}
