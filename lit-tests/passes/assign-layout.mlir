// RUN: conv-opt %s --conv-assign-layout | FileCheck %s --implicit-check-not=conv.transpose

!x = tensor<2x3x8x6xf32>
!w = tensor<3x3x1x1xf32>

// CHECK-LABEL: @network
// CHECK: conv.transpose %arg0 dims [0, 2, 3, 1]
// CHECK: conv.forward {{.*}} layout(nhwc, krsc -> nhwc)
// CHECK: conv.broadcast %arg2 dims [3]
// CHECK: conv.pad %{{.*}} low [0, 1, 2, 0] high [0, 0, 0, 0]
// CHECK: conv.slice %{{.*}} start [0, 1, 2, 0] limit [2, 9, 8, 3]
// CHECK: conv.pool max %{{.*}} window [1, 2, 2, 1]
// CHECK: conv.resize linear {{.*}} -> tensor<2x8x6x3xf32>
// CHECK: conv.forward {{.*}} layout(nhwc, krsc -> nhwc)
// CHECK: conv.concatenate {{.*}} dim 3
// CHECK: conv.reduce mean %{{.*}} dims [1, 2]
// CHECK: conv.transpose %{{.*}} dims [0, 3, 1, 2]
func.func @network(%x: !x, %w: !w, %bias: tensor<3xf32>) -> (!x, tensor<2x6xf32>) {
  %0 = conv.forward %x, %w layout(nchw, kcrs -> nchw) : (!x, !w) -> !x
  %b = conv.broadcast %bias dims [1] : tensor<3xf32> -> !x
  %1 = arith.addf %0, %b : !x
  %2 = conv.pad %1 low [0, 0, 1, 2] high [0, 0, 0, 0] : !x -> tensor<2x3x9x8xf32>
  %3 = conv.slice %2 start [0, 0, 1, 2] limit [2, 3, 9, 8] : tensor<2x3x9x8xf32> -> !x
  %4 = conv.pool max %3 window [1, 1, 2, 2] stride [1, 1, 2, 2] : !x -> tensor<2x3x4x3xf32>
  %5 = conv.resize linear %4 coordinates(half_pixel) : tensor<2x3x4x3xf32> -> !x
  %6 = conv.forward %5, %w layout(nchw, kcrs -> nchw) : (!x, !w) -> !x
  %7 = conv.concatenate %x, %6 dim 1 : (!x, !x) -> tensor<2x6x8x6xf32>
  %8 = conv.reduce mean %7 dims [2, 3] : tensor<2x6x8x6xf32> -> tensor<2x6xf32>
  return %6, %8 : !x, tensor<2x6xf32>
}

// CHECK-LABEL: @transposes_cancel_and_fold
// CHECK: %[[W:.*]] = arith.constant dense<{{\[\[\[}}1, 3], [2, 4]]]>
// CHECK: %[[Y:.*]] = conv.forward %arg0, %[[W]] layout(nwc, ksc -> nwc)
// CHECK: return %[[Y]]
func.func @transposes_cancel_and_fold(%x: tensor<3x8x2xi8>) -> tensor<3x7x1xi32> {
  %w = arith.constant dense<[[[1, 2], [3, 4]]]> : tensor<1x2x2xi8>
  %0 = conv.transpose %x dims [0, 2, 1] : tensor<3x8x2xi8> -> tensor<3x2x8xi8>
  %1 = conv.forward %0, %w layout(ncw, kcs -> ncw) : (tensor<3x2x8xi8>, tensor<1x2x2xi8>) -> tensor<3x1x7xi32>
  %2 = conv.transpose %1 dims [0, 2, 1] : tensor<3x1x7xi32> -> tensor<3x7x1xi32>
  return %2 : tensor<3x7x1xi32>
}

// CHECK-LABEL: @gradient_with_epilogue
// CHECK: conv.backward_filter {{.*}} layout(nwc, ksc -> nwc) {{.*}} = %arg2 dims [0]
// CHECK: conv.transpose %{{.*}} dims [1, 2, 0]
func.func @gradient_with_epilogue(%x: tensor<2x8x3xf32>, %dy: tensor<2x7x4xf32>, %rate: tensor<4xf32>) -> tensor<2x3x4xf32> {
  %0 = conv.backward_filter %x, %dy layout(nwc, sck -> nwc) : (tensor<2x8x3xf32>, tensor<2x7x4xf32>) -> tensor<2x3x4xf32>
       epilogue(%sum: f32, %r = %rate dims [2] : tensor<4xf32>) {
    %1 = arith.mulf %sum, %r : f32
    conv.yield %1 : f32
  }
  return %0 : tensor<2x3x4xf32>
}

// A reshape that joins the channels to the pixels needs their original order. One that joins only pixels does not.
// CHECK-LABEL: @reshapes
// CHECK: %[[Y:.*]] = conv.forward
// CHECK: conv.reshape %[[Y]] : tensor<2x8x6x3xf32> -> tensor<2x48x3xf32>
// CHECK: %[[BACK:.*]] = conv.transpose %[[Y]] dims [0, 3, 1, 2]
// CHECK: conv.reshape %[[BACK]]
func.func @reshapes(%x: tensor<2x8x6x3xf32>, %w: !w) -> (tensor<2x3xf32>, tensor<2x144xf32>) {
  %0 = conv.forward %x, %w layout(nhwc, kcrs -> nchw) : (tensor<2x8x6x3xf32>, !w) -> !x
  %1 = conv.reshape %0 : !x -> tensor<2x3x48xf32>
  %2 = conv.reduce max %1 dims [2] : tensor<2x3x48xf32> -> tensor<2x3xf32>
  %3 = conv.reshape %0 : !x -> tensor<2x144xf32>
  return %2, %3 : tensor<2x3xf32>, tensor<2x144xf32>
}

// A window over channels and pixels would be summed in another order.
// CHECK-LABEL: @order_of_a_sum
// CHECK: conv.forward
// CHECK: conv.transpose
// CHECK: conv.pool sum %{{.*}} window [1, 2, 2, 1]
func.func @order_of_a_sum(%x: tensor<2x8x6x3xf32>, %w: !w) -> tensor<2x2x7x6xf32> {
  %0 = conv.forward %x, %w layout(nhwc, kcrs -> nchw) : (tensor<2x8x6x3xf32>, !w) -> !x
  %1 = conv.pool sum %0 window [1, 2, 2, 1] : !x -> tensor<2x2x7x6xf32>
  return %1 : tensor<2x2x7x6xf32>
}
