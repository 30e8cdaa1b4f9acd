// RUN: conv-opt %s --conv-pad-channels --verify-diagnostics | FileCheck %s
// RUN: conv-opt %s --conv-pad-channels='float-growth=1.36 int8-growth=2.01' | FileCheck %s --check-prefix=WIDER

// CHECK-LABEL: @both(
// CHECK-NEXT: %[[X:.*]] = conv.pad %arg0 low [0, 0, 0] high [0, 0, 2] :
// CHECK-NEXT: %[[W:.*]] = conv.pad %arg1 low [0, 0, 0] high [1, 0, 2] :
// CHECK-NEXT: %[[Y:.*]] = conv.forward %[[X]], %[[W]] {{.*}} -> tensor<1x9x32xf16>
// CHECK-NEXT: conv.slice %[[Y]] start [0, 0, 0] limit [1, 9, 31] :
func.func @both(%x: tensor<1x9x30xf16>, %w: tensor<31x1x30xf16>) -> tensor<1x9x31xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x30xf16>, tensor<31x1x30xf16>) -> tensor<1x9x31xf16>
  return %0 : tensor<1x9x31xf16>
}

// CHECK-LABEL: @aligned(
// CHECK-NEXT: conv.forward %arg0, %arg1
// CHECK-NEXT: return
func.func @aligned(%x: tensor<1x9x8xf16>, %w: tensor<16x1x8xf16>) -> tensor<1x9x16xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x8xf16>, tensor<16x1x8xf16>) -> tensor<1x9x16xf16>
  return %0 : tensor<1x9x16xf16>
}

// CHECK-LABEL: @f32(
// CHECK-NEXT: conv.forward %arg0, %arg1
// CHECK-NEXT: return
func.func @f32(%x: tensor<1x9x30xf32>, %w: tensor<31x1x30xf32>) -> tensor<1x9x31xf32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x30xf32>, tensor<31x1x30xf32>) -> tensor<1x9x31xf32>
  return %0 : tensor<1x9x31xf32>
}

// 3 channels go to 4.
// CHECK-LABEL: @stem(
// CHECK: conv.forward {{.*}} (tensor<1x9x4xbf16>, tensor<64x1x4xbf16>)
func.func @stem(%x: tensor<1x9x3xbf16>, %w: tensor<64x1x3xbf16>) -> tensor<1x9x64xbf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x3xbf16>, tensor<64x1x3xbf16>) -> tensor<1x9x64xbf16>
  return %0 : tensor<1x9x64xbf16>
}

// The input grows 1.33 times.
// CHECK-LABEL: @float_under(
// CHECK: conv.forward {{.*}} (tensor<1x9x16xf16>, tensor<96x1x16xf16>)
func.func @float_under(%x: tensor<1x9x12xf16>, %w: tensor<96x1x12xf16>) -> tensor<1x9x96xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x12xf16>, tensor<96x1x12xf16>) -> tensor<1x9x96xf16>
  return %0 : tensor<1x9x96xf16>
}

// CHECK-LABEL: @float_input_over(
// CHECK-NEXT: conv.forward %arg0, %arg1
// CHECK-NEXT: return
func.func @float_input_over(%x: tensor<1x9x17xf16>, %w: tensor<8x1x17xf16>) -> tensor<1x9x8xf16> {
  // expected-remark @+1 {{channels are not padded: 24 channels and 8 filters in each group would grow the input 1.41 times, but it may grow at most 1.35}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x17xf16>, tensor<8x1x17xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}

// The filter grows in both dimensions, 1.343 times.
// CHECK-LABEL: @float_filter_under(
// CHECK: conv.forward {{.*}} (tensor<1x9x16xf16>, tensor<24x1x16xf16>)
func.func @float_filter_under(%x: tensor<1x9x13xf16>, %w: tensor<22x1x13xf16>) -> tensor<1x9x22xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x13xf16>, tensor<22x1x13xf16>) -> tensor<1x9x22xf16>
  return %0 : tensor<1x9x22xf16>
}

// And here 1.358 times.
// CHECK-LABEL: @float_filter_over(
// CHECK-NEXT: conv.forward %arg0, %arg1
// CHECK-NEXT: return
// WIDER-LABEL: @float_filter_over(
// WIDER: -> tensor<1x9x32xf16>
func.func @float_filter_over(%x: tensor<1x9x13xf16>, %w: tensor<29x1x13xf16>) -> tensor<1x9x29xf16> {
  // expected-remark @+1 {{channels are not padded: 16 channels and 32 filters in each group would grow the filter 1.36 times, but it may grow at most 1.35}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x13xf16>, tensor<29x1x13xf16>) -> tensor<1x9x29xf16>
  return %0 : tensor<1x9x29xf16>
}

// The input and the output grow 1.88 times. The filter has no limit.
// CHECK-LABEL: @int8_under(
// CHECK: conv.forward {{.*}} (tensor<1x9x32xi8>, tensor<32x1x32xi8>)
func.func @int8_under(%x: tensor<1x9x17xi8>, %w: tensor<17x1x17xi8>) -> tensor<1x9x17xi32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x17xi8>, tensor<17x1x17xi8>) -> tensor<1x9x17xi32>
  return %0 : tensor<1x9x17xi32>
}

// 32 would double the input, so multiples of 4 must do.
// CHECK-LABEL: @int8_input_over(
// CHECK: conv.forward {{.*}} (tensor<1x9x16xi8>, tensor<32x1x16xi8>)
// WIDER-LABEL: @int8_input_over(
// WIDER: conv.forward {{.*}} (tensor<1x9x32xi8>, tensor<32x1x32xi8>)
func.func @int8_input_over(%x: tensor<1x9x16xi8>, %w: tensor<31x1x16xi8>) -> tensor<1x9x31xi32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x16xi8>, tensor<31x1x16xi8>) -> tensor<1x9x31xi32>
  return %0 : tensor<1x9x31xi32>
}

// CHECK-LABEL: @int8_output_over(
// CHECK: conv.forward {{.*}} (tensor<1x9x32xi8>, tensor<16x1x32xi8>)
func.func @int8_output_over(%x: tensor<1x9x31xi8>, %w: tensor<16x1x31xi8>) -> tensor<1x9x16xi32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x31xi8>, tensor<16x1x31xi8>) -> tensor<1x9x16xi32>
  return %0 : tensor<1x9x16xi32>
}

// CHECK-LABEL: @int8_four_under(
// CHECK: conv.forward {{.*}} (tensor<1x9x4xi8>, tensor<4x1x4xi8>)
func.func @int8_four_under(%x: tensor<1x9x3xi8>, %w: tensor<4x1x3xi8>) -> tensor<1x9x4xi32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x3xi8>, tensor<4x1x3xi8>) -> tensor<1x9x4xi32>
  return %0 : tensor<1x9x4xi32>
}

// CHECK-LABEL: @int8_four_over(
// CHECK-NEXT: conv.forward %arg0, %arg1
// CHECK-NEXT: return
func.func @int8_four_over(%x: tensor<1x9x2xi8>, %w: tensor<4x1x2xi8>) -> tensor<1x9x4xi32> {
  // expected-remark @+1 {{channels are not padded: 4 channels and 4 filters in each group would grow the input 2.00 times, but it may grow less than 2}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x2xi8>, tensor<4x1x2xi8>) -> tensor<1x9x4xi32>
  return %0 : tensor<1x9x4xi32>
}

// Each group grows at its own end.
// CHECK-LABEL: @groups(
// CHECK-NEXT: conv.reshape %arg0 : tensor<1x9x14xf16> -> tensor<1x9x2x7xf16>
// CHECK-NEXT: conv.pad %{{.*}} high [0, 0, 0, 1] :
// CHECK: conv.forward {{.*}} groups 2 : (tensor<1x9x16xf16>, tensor<16x1x8xf16>)
func.func @groups(%x: tensor<1x9x14xf16>, %w: tensor<16x1x7xf16>) -> tensor<1x9x16xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) groups 2 : (tensor<1x9x14xf16>, tensor<16x1x7xf16>) -> tensor<1x9x16xf16>
  return %0 : tensor<1x9x16xf16>
}

// CHECK-LABEL: @depthwise(
// CHECK-NEXT: conv.forward %arg0, %arg1
// CHECK-NEXT: return
func.func @depthwise(%x: tensor<1x9x30xf16>, %w: tensor<30x1x1xf16>) -> tensor<1x9x30xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) groups 30 : (tensor<1x9x30xf16>, tensor<30x1x1xf16>) -> tensor<1x9x30xf16>
  return %0 : tensor<1x9x30xf16>
}

// The bias and the side input are padded along, and an operand that varies by pixel is not.
// CHECK-LABEL: @epilogue(
// CHECK: %[[BIAS:.*]] = conv.pad %arg2 low [0] high [1] :
// CHECK-NEXT: %[[SIDE:.*]] = conv.pad %arg3 low [0, 0, 0] high [0, 0, 1] :
// CHECK-NEXT: = %[[BIAS]] dims [2] : tensor<8xf16>, %{{.*}} = %[[SIDE]] : tensor<1x9x8xf16>, %{{.*}} = %arg4 dims [1] : tensor<9xf16>)
func.func @epilogue(%x: tensor<1x9x8xf16>, %w: tensor<7x1x8xf16>, %bias: tensor<7xf16>, %side: tensor<1x9x7xf16>, %mask: tensor<9xf16>) -> tensor<1x9x7xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (tensor<1x9x8xf16>, tensor<7x1x8xf16>) -> tensor<1x9x7xf16>
       epilogue(%sum: f16, %b = %bias dims [2] : tensor<7xf16>, %s = %side : tensor<1x9x7xf16>, %m = %mask dims [1] : tensor<9xf16>) {
    %1 = arith.addf %sum, %b : f16
    %2 = arith.addf %1, %s : f16
    %3 = arith.mulf %2, %m : f16
    conv.yield %3 : f16
  }
  return %0 : tensor<1x9x7xf16>
}

// CHECK-LABEL: @scheduled(
// CHECK-NEXT: conv.forward %arg0, %arg1
func.func @scheduled(%x: tensor<1x9x7xf16>, %w: tensor<8x1x7xf16>) -> tensor<1x9x8xf16> {
  // expected-remark @+1 {{channels are not padded: the convolution has a schedule}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) schedule some_solver<rows = 64> : (tensor<1x9x7xf16>, tensor<8x1x7xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}

!narrow = tensor<1x9x7xf16>
!wide = tensor<1x9x8xf16>
!first = tensor<7x1x8xf16>
!second = tensor<8x1x7xf16>

// The extra channels hold exp(0), but meet only zero weights.
// CHECK-LABEL: @finite(
// CHECK: %[[Y:.*]] = conv.forward
// CHECK-NOT: conv.slice
// CHECK: conv.forward %[[Y]],
func.func @finite(%x: !wide, %w: !first, %v: !second) -> !wide {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!wide, !first) -> !narrow epilogue(%sum: f16) {
    %1 = math.exp %sum : f16
    conv.yield %1 : f16
  }
  %2 = conv.forward %0, %v layout(nwc, ksc -> nwc) : (!narrow, !second) -> !wide
  return %2 : !wide
}

// log(0) times a zero weight would be NaN.
// CHECK-LABEL: @infinite(
// CHECK: %[[Y:.*]] = conv.forward
// CHECK: %[[CUT:.*]] = conv.slice %[[Y]]
// CHECK-NEXT: %[[X:.*]] = conv.pad %[[CUT]]
// CHECK: conv.forward %[[X]],
func.func @infinite(%x: !wide, %w: !first, %v: !second) -> !wide {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!wide, !first) -> !narrow epilogue(%sum: f16) {
    %1 = math.log %sum : f16
    conv.yield %1 : f16
  }
  // expected-remark @+1 {{operand 0 is padded anew: the earlier layer's extra channels hold -inf}}
  %2 = conv.forward %0, %v layout(nwc, ksc -> nwc) : (!narrow, !second) -> !wide
  return %2 : !wide
}

// The mask is not padded, and may hold anything.
// CHECK-LABEL: @unknown(
// CHECK: %[[Y:.*]] = conv.forward
// CHECK: %[[CUT:.*]] = conv.slice %[[Y]]
// CHECK-NEXT: %[[X:.*]] = conv.pad %[[CUT]]
// CHECK: conv.forward %[[X]],
func.func @unknown(%x: !wide, %w: !first, %v: !second, %mask: tensor<9xf16>) -> !wide {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!wide, !first) -> !narrow epilogue(%sum: f16, %m = %mask dims [1] : tensor<9xf16>) {
    %1 = arith.addf %sum, %m : f16
    conv.yield %1 : f16
  }
  // expected-remark @+1 {{operand 0 is padded anew: what the earlier layer's extra channels hold depends on its operands}}
  %2 = conv.forward %0, %v layout(nwc, ksc -> nwc) : (!narrow, !second) -> !wide
  return %2 : !wide
}

// A filter gradient has no zero weights, so it needs true zeros.
// CHECK-LABEL: @zero_into_gradient(
// CHECK: %[[Y:.*]] = conv.forward
// CHECK-NOT: conv.slice
// CHECK: conv.backward_filter %[[Y]],
func.func @zero_into_gradient(%x: !wide, %w: !first) -> !second {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!wide, !first) -> !narrow epilogue(%sum: f16) {
    %1 = conv.clamp %sum [0.0, inf] : f16
    conv.yield %1 : f16
  }
  %2 = conv.backward_filter %0, %x layout(nwc, ksc -> nwc) : (!narrow, !wide) -> !second
  return %2 : !second
}

// These are ones.
// CHECK-LABEL: @one_into_gradient(
// CHECK: %[[Y:.*]] = conv.forward
// CHECK: %[[CUT:.*]] = conv.slice %[[Y]]
// CHECK-NEXT: %[[X:.*]] = conv.pad %[[CUT]]
// CHECK: conv.backward_filter %[[X]],
func.func @one_into_gradient(%x: !wide, %w: !first) -> !second {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!wide, !first) -> !narrow epilogue(%sum: f16) {
    %1 = math.exp %sum : f16
    conv.yield %1 : f16
  }
  // expected-remark @+1 {{operand 0 is padded anew: the earlier layer's extra channels hold 1}}
  %2 = conv.backward_filter %0, %x layout(nwc, ksc -> nwc) : (!narrow, !wide) -> !second
  return %2 : !second
}
