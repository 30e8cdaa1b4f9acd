// RUN: conv-opt %s --convert-conv-to-cudnn --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,UNEVEN
// RUN: conv-opt %s --convert-conv-to-cudnn=symmetric-padding=true --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,EVEN

!x = tensor<1x8x4xf16>
!w = tensor<4x1x4xf16>
!qx = tensor<1x8x4xi8>
!qw = tensor<4x1x4xi8>

// CHECK-LABEL: @uneven
// UNEVEN-NEXT: cudnn.forward %arg0, %arg1 layout(nwc, ksc -> nwc) pad {{\[}}[1, 2]] :
// EVEN-NEXT: %[[X:.*]] = conv.pad %arg0 low [0, 0, 0] high [0, 1, 0] :
// EVEN-NEXT: cudnn.forward %[[X]], %arg1 layout(nwc, ksc -> nwc) pad {{\[}}[1, 1]] :
func.func @uneven(%x: !x, %w: tensor<4x4x4xf16>) -> !x {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) pad [[1, 2]] : (!x, tensor<4x4x4xf16>) -> !x
  return %0 : !x
}

// CHECK-LABEL: @crop
// CHECK-NEXT: %[[X:.*]] = conv.slice %arg0 start [0, 1, 0] limit [1, 7, 4] :
// CHECK-NEXT: cudnn.forward %[[X]], %arg1 layout(nwc, ksc -> nwc) :
func.func @crop(%x: !x, %w: !w) -> tensor<1x6x4xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) pad [[-1, -1]] : (!x, !w) -> tensor<1x6x4xf16>
  return %0 : tensor<1x6x4xf16>
}

// CHECK-LABEL: @other_calls
// CHECK-NEXT: cudnn.backward_input
// CHECK-NEXT: cudnn.backward_filter
// CHECK-NEXT: cudnn.softmax %arg0 dim 1
// CHECK-NEXT: cudnn.log_softmax %arg0 dim 2
func.func @other_calls(%x: !x, %w: !w) -> (!x, !w, !x, !x) {
  %0 = conv.backward_input %x, %w layout(nwc, ksc -> nwc) : (!x, !w) -> !x
  %1 = conv.backward_filter %x, %x layout(nwc, ksc -> nwc) : (!x, !x) -> !w
  %2 = conv.softmax %x dim 1 : !x
  %3 = conv.log_softmax %x dim 2 : !x
  return %0, %1, %2, %3 : !x, !w, !x, !x
}

// Channels-first floats stay as they are. Any other layout becomes channels-last.
// CHECK-LABEL: @layouts
// CHECK-NEXT: cudnn.forward %arg0, %arg1 layout(ncw, kcs -> ncw)
// CHECK-NEXT: %[[X:.*]] = conv.transpose %arg0 dims [0, 2, 1]
// CHECK-NEXT: %[[Y:.*]] = cudnn.forward %[[X]], %arg2 layout(nwc, ksc -> nwc)
// CHECK-NEXT: conv.transpose %[[Y]] dims [0, 2, 1]
func.func @layouts(%x: tensor<1x4x8xf16>, %first: tensor<4x4x1xf16>, %last: !w) -> (tensor<1x4x8xf16>, tensor<1x4x8xf16>) {
  %0 = conv.forward %x, %first layout(ncw, kcs -> ncw) : (tensor<1x4x8xf16>, tensor<4x4x1xf16>) -> tensor<1x4x8xf16>
  %1 = conv.forward %x, %last layout(ncw, ksc -> ncw) : (tensor<1x4x8xf16>, !w) -> tensor<1x4x8xf16>
  return %0, %1 : tensor<1x4x8xf16>, tensor<1x4x8xf16>
}

// CHECK-LABEL: @quantized
// CHECK-NEXT: cudnn.forward {{.*}} -> tensor<1x8x4xi8> epilogue
// CHECK-NOT: conv.map
func.func @quantized(%x: !qx, %w: !qw, %scale: tensor<4xf32>, %bias: tensor<4xf32>) -> !qx {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!qx, !qw) -> !qx
       epilogue(%sum: i32, %s = %scale dims [2] : tensor<4xf32>, %b = %bias dims [2] : tensor<4xf32>) {
    %1 = conv.convert %sum : i32 -> f32
    %2 = arith.mulf %1, %s : f32
    %3 = arith.addf %2, %b : f32
    %4 = conv.clamp %3 [0.0, inf] : f32
    %5 = conv.convert %4 round(even) : f32 -> i8
    conv.yield %5 : i8
  }
  return %0 : !qx
}

// CHECK-LABEL: @truncating
// CHECK-NEXT: cudnn.forward {{.*}} -> tensor<1x8x4xf32> epilogue
// CHECK: conv.map -> tensor<1x8x4xi8>
// CHECK-NEXT: round(zero)
func.func @truncating(%x: !qx, %w: !qw) -> !qx {
  // expected-remark @+1 {{not fused into the call: convert to i8; cuDNN converts to i8 with round(even), not round(zero)}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!qx, !qw) -> !qx epilogue(%sum: i32) {
    %1 = conv.convert %sum : i32 -> f32
    %2 = conv.convert %1 round(zero) : f32 -> i8
    conv.yield %2 : i8
  }
  return %0 : !qx
}

// CHECK-LABEL: @leftover
// CHECK-NEXT: %[[Y:.*]] = cudnn.forward
// CHECK-NEXT: arith.addf
// CHECK: conv.map -> tensor<1x8x4xf16> (%{{.*}} = %[[Y]] :
// CHECK-NEXT: math.tanh
func.func @leftover(%x: !x, %w: !w, %bias: tensor<4xf16>) -> !x {
  // expected-remark @+1 {{not fused into the call: tanh; cuDNN cannot fuse tanh}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!x, !w) -> !x epilogue(%sum: f16, %b = %bias dims [2] : tensor<4xf16>) {
    %1 = arith.addf %sum, %b : f16
    %2 = math.tanh %1 : f16
    conv.yield %2 : f16
  }
  return %0 : !x
}

// Two channels in a group are fused, and one is not.
// CHECK-LABEL: @depthwise
// CHECK-NEXT: cudnn.forward {{.*}} groups 2 {{.*}} epilogue
// CHECK: cudnn.forward {{.*}} groups 4 {{.*}} -> tensor<1x8x4xf16>{{$}}
// CHECK-NEXT: conv.map
func.func @depthwise(%x: !x, %pairs: tensor<4x1x2xf16>, %singles: tensor<4x1x1xf16>) -> !x {
  %0 = conv.forward %x, %pairs layout(nwc, ksc -> nwc) groups 2 : (!x, tensor<4x1x2xf16>) -> !x epilogue(%sum: f16) {
    %1 = conv.clamp %sum [0.0, inf] : f16
    conv.yield %1 : f16
  }
  // expected-remark @+1 {{not fused into the call: relu; a depthwise convolution is many times slower in cuDNN when it is fused}}
  %2 = conv.forward %0, %singles layout(nwc, ksc -> nwc) groups 4 : (!x, tensor<4x1x1xf16>) -> !x epilogue(%sum: f16) {
    %1 = conv.clamp %sum [0.0, inf] : f16
    conv.yield %1 : f16
  }
  return %2 : !x
}

// CHECK-LABEL: @refused
// CHECK-NOT: cudnn.
func.func @refused(%x: !qx, %w: !qw, %empty: tensor<0x8x4xf16>, %v: !w) -> (tensor<1x8x4xi32>, tensor<0x8x4xf16>, tensor<0x8x4xf16>) {
  // expected-remark @+1 {{not sent to cuDNN: cuDNN gives wrong i32 sums}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!qx, !qw) -> tensor<1x8x4xi32>
  // expected-remark @+1 {{not sent to cuDNN: cuDNN cannot take the empty tensor<0x8x4xf16>}}
  %1 = conv.forward %empty, %v layout(nwc, ksc -> nwc) : (tensor<0x8x4xf16>, !w) -> tensor<0x8x4xf16>
  // expected-remark @+1 {{not sent to cuDNN: cuDNN cannot take the empty tensor<0x8x4xf16>}}
  %2 = conv.softmax %empty dim 1 : tensor<0x8x4xf16>
  return %0, %1, %2 : tensor<1x8x4xi32>, tensor<0x8x4xf16>, tensor<0x8x4xf16>
}

// Explicit padding stays in proportion to the input and to what the windows read.
// CHECK-LABEL: @far_apart
// CHECK: conv.pad
// CHECK-NEXT: cudnn.forward
// CHECK-NOT: cudnn.
!two = tensor<1x2x4xf16>
func.func @far_apart(%x: !two, %w: !w) -> (!two, !two, !two) {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) stride [4159] input_dilation [4159] : (!two, !w) -> !two
  // expected-remark @+1 {{not sent to cuDNN: would add far more padding than the windows reach}}
  %1 = conv.forward %x, %w layout(nwc, ksc -> nwc) stride [4160] input_dilation [4160] : (!two, !w) -> !two
  // expected-remark @+1 {{not sent to cuDNN: would add far more padding than the windows reach}}
  %2 = conv.backward_input %x, %w layout(nwc, ksc -> nwc) pad [[-5000, 5000]] : (!two, !w) -> !two
  return %0, %1, %2 : !two, !two, !two
}
