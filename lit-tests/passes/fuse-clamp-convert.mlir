// RUN: conv-opt %s --conv-fuse-clamp-convert --verify-diagnostics | FileCheck %s

!t = tensor<2x8x4xi8>
!w = tensor<4x1x4xi8>
!sums = tensor<2x8x4xi32>
!real = tensor<2x8x4xf32>
!channel = tensor<4xf32>

// CHECK-LABEL: @scale_bias_side_relu
// CHECK-NEXT: conv.forward {{.*}} -> tensor<2x8x4xi8> epilogue(%{{.*}}: i32, {{.*}} = %arg0 : tensor<2x8x4xi8>) {
// CHECK-NEXT:   conv.convert %{{.*}} : i32 -> f32
// CHECK-NEXT:   arith.mulf
// CHECK-NEXT:   arith.addf
// CHECK-NEXT:   conv.convert %{{.*}} : i8 -> f32
// CHECK-NEXT:   arith.addf
// CHECK-NEXT:   conv.clamp %{{.*}} [0.0, inf]
// CHECK-NEXT:   conv.convert %{{.*}} round(even) : f32 -> i8
// CHECK-NEXT:   conv.yield
func.func @scale_bias_side_relu(%x: !t, %w: !w, %scale: !channel, %bias: !channel) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !sums
  %s = conv.broadcast %scale dims [2] : !channel -> !real
  %b = conv.broadcast %bias dims [2] : !channel -> !real
  %side = conv.convert %x : !t -> !real
  %1 = conv.convert %0 : !sums -> !real
  %2 = arith.mulf %1, %s : !real
  %3 = arith.addf %2, %b : !real
  %4 = arith.addf %3, %side : !real
  %5 = conv.clamp %4 [0.0, inf] : !real
  %6 = math.roundeven %5 : !real
  %7 = conv.clamp %6 [-128.0, 127.0] : !real
  %8 = conv.convert %7 round(zero) : !real -> !t
  return %8 : !t
}

// CHECK-LABEL: @all_integer
// CHECK-NEXT: conv.forward {{.*}} epilogue
// CHECK-NEXT:   conv.convert %{{.*}} overflow(saturate) : i32 -> i8
// CHECK-NEXT:   conv.yield
func.func @all_integer(%x: !t, %w: !w) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !sums
  %1 = conv.clamp %0 [-128, 127] : !sums
  %2 = conv.convert %1 overflow(wrap) : !sums -> !t
  return %2 : !t
}

// Other activations are left for conv-fuse-epilogue.
// CHECK-LABEL: @float_result
// CHECK-NEXT: conv.forward {{.*}} -> tensor<2x8x4xf32> epilogue
// CHECK:      math.tanh %{{.*}} : tensor
func.func @float_result(%x: !t, %w: !w) -> !real {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !sums
  %1 = conv.convert %0 : !sums -> !real
  %2 = math.tanh %1 : !real
  return %2 : !real
}

// CHECK-LABEL: @other_bounds_and_rounding
// CHECK:      conv.clamp %{{.*}} [-127.0, inf] : f32
// CHECK-NEXT: conv.convert %{{.*}} round(zero) : f32 -> i8
func.func @other_bounds_and_rounding(%x: !t, %w: !w) -> !t {
  // expected-remark @+1 {{cuts inside the range of i8, so saturation cannot replace it}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !sums
  %1 = conv.convert %0 : !sums -> !real
  %2 = conv.clamp %1 [-127.0, 127.0] : !real
  %3 = conv.convert %2 round(zero) : !real -> !t
  return %3 : !t
}

// CHECK-LABEL: @wraps
// CHECK:      conv.clamp %{{.*}} [-128, 128] : i32
// CHECK-NEXT: conv.convert %{{.*}} overflow(wrap) : i32 -> i8
func.func @wraps(%x: !t, %w: !w) -> !t {
  // expected-remark @+1 {{lets through values that the conversion to i8 wraps}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !sums
  %1 = conv.clamp %0 [-128, 128] : !sums
  %2 = conv.convert %1 overflow(wrap) : !sums -> !t
  return %2 : !t
}

// CHECK-LABEL: @sums_used_elsewhere
// CHECK-NOT: epilogue
func.func @sums_used_elsewhere(%x: !t, %w: !w) -> (!t, !sums) {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !sums
  %1 = conv.convert %0 overflow(saturate) : !sums -> !t
  return %1, %0 : !t, !sums
}

// CHECK-LABEL: @not_int8
// CHECK-NOT: epilogue
func.func @not_int8(%x: !real, %w: tensor<4x1x4xf32>) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!real, tensor<4x1x4xf32>) -> !real
  %1 = conv.convert %0 round(even) : !real -> !t
  return %1 : !t
}
