// RUN: conv-opt %s --conv-split-padding --verify-diagnostics | FileCheck %s

// The common padding stays, and only the excess moves.
// CHECK-LABEL: @uneven
// CHECK-NEXT: %[[X:.*]] = conv.pad %arg0 low [0, 0, 2, 0] high [0, 1, 0, 0] :
// CHECK-NEXT: conv.forward %[[X]], %arg1 layout(nhwc, krsc -> nhwc) pad {{\[}}[1, 1], [0, 0]] :
func.func @uneven(%x: tensor<1x8x8x4xf16>, %w: tensor<6x3x3x4xf16>) -> tensor<1x9x8x6xf16> {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 2], [2, 0]]
       : (tensor<1x8x8x4xf16>, tensor<6x3x3x4xf16>) -> tensor<1x9x8x6xf16>
  return %0 : tensor<1x9x8x6xf16>
}

// CHECK-LABEL: @even
// CHECK-NEXT: conv.forward %arg0, %arg1 layout(nwc, ksc -> nwc) pad {{\[}}[1, 1]] :
// CHECK-NEXT: return
func.func @even(%x: tensor<1x8x4xf32>, %w: tensor<6x3x4xf32>) -> tensor<1x8x6xf32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) pad [[1, 1]] : (tensor<1x8x4xf32>, tensor<6x3x4xf32>) -> tensor<1x8x6xf32>
  return %0 : tensor<1x8x6xf32>
}

// High padding needs a pad only if a window reaches it.
// CHECK-LABEL: @reach
// CHECK-NEXT: conv.forward %arg0, %arg2 layout(nwc, ksc -> nwc) stride [2] :
// CHECK-NEXT: %[[X:.*]] = conv.pad %arg1 low [0, 0, 0] high [0, 1, 0] :
// CHECK-NEXT: conv.forward %[[X]], %arg2 layout(nwc, ksc -> nwc) stride [2] :
func.func @reach(%odd: tensor<1x7x4xf32>, %even: tensor<1x8x4xf32>, %w: tensor<6x3x4xf32>) -> (tensor<1x3x6xf32>, tensor<1x4x6xf32>) {
  %0 = conv.forward %odd, %w layout(nwc, ksc -> nwc) stride [2] pad [[0, 1]] : (tensor<1x7x4xf32>, tensor<6x3x4xf32>) -> tensor<1x3x6xf32>
  %1 = conv.forward %even, %w layout(nwc, ksc -> nwc) stride [2] pad [[0, 1]] : (tensor<1x8x4xf32>, tensor<6x3x4xf32>) -> tensor<1x4x6xf32>
  return %0, %1 : tensor<1x3x6xf32>, tensor<1x4x6xf32>
}

// CHECK-LABEL: @crop
// CHECK-NEXT: %[[CUT:.*]] = conv.slice %arg0 start [0, 0, 2] limit [1, 4, 8] :
// CHECK-NEXT: %[[X:.*]] = conv.pad %[[CUT]] low [0, 0, 0] high [0, 0, 1] :
// CHECK-NEXT: conv.forward %[[X]], %arg1 layout(ncw, kcs -> ncw) :
func.func @crop(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>) -> tensor<1x6x5xf32> {
  %0 = conv.forward %x, %w layout(ncw, kcs -> ncw) pad [[-2, 1]] : (tensor<1x4x8xf32>, tensor<6x4x3xf32>) -> tensor<1x6x5xf32>
  return %0 : tensor<1x6x5xf32>
}

// CHECK-LABEL: @input_dilation
// CHECK-NEXT: %[[X:.*]] = conv.pad %arg0 low [0, 0, 0] high [0, 0, 0] interior [0, 1, 0] :
// CHECK-NEXT: conv.forward %[[X]], %arg1 layout(nwc, ksc -> nwc) pad {{\[}}[1, 1]] :
func.func @input_dilation(%x: tensor<1x4x4xi8>, %w: tensor<6x3x4xi8>) -> tensor<1x7x6xi32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) pad [[1, 1]] input_dilation [2] : (tensor<1x4x4xi8>, tensor<6x3x4xi8>) -> tensor<1x7x6xi32>
  return %0 : tensor<1x7x6xi32>
}

// CHECK-LABEL: @filter_gradient
// CHECK-NEXT: %[[X:.*]] = conv.pad %arg0 low [0, 0, 0] high [0, 1, 0] :
// CHECK-NEXT: conv.backward_filter %[[X]], %arg1 layout(nwc, ksc -> nwc) pad {{\[}}[1, 1]] :
func.func @filter_gradient(%x: tensor<1x8x4xf32>, %dy: tensor<1x9x6xf32>) -> tensor<6x3x4xf32> {
  %0 = conv.backward_filter %x, %dy layout(nwc, ksc -> nwc) pad [[1, 2]] : (tensor<1x8x4xf32>, tensor<1x9x6xf32>) -> tensor<6x3x4xf32>
  return %0 : tensor<6x3x4xf32>
}

// It is computed larger, and the side that had more padding is sliced. The epilogue follows the slice.
// CHECK-LABEL: @input_gradient
// CHECK-NEXT: %[[DX:.*]] = conv.backward_input %arg0, %arg1 layout(nwc, ksc -> nwc) pad {{\[}}[1, 1]] : {{.*}} -> tensor<1x9x4xf32>{{$}}
// CHECK-NEXT: %[[CUT:.*]] = conv.slice %[[DX]] start [0, 1, 0] limit [1, 9, 4] :
// CHECK-NEXT: conv.map -> tensor<1x8x4xf32> (%{{.*}} = %[[CUT]] :
// CHECK-NEXT: math.tanh
func.func @input_gradient(%dy: tensor<1x9x6xf32>, %w: tensor<6x3x4xf32>) -> tensor<1x8x4xf32> {
  %0 = conv.backward_input %dy, %w layout(nwc, ksc -> nwc) pad [[2, 1]]
       : (tensor<1x9x6xf32>, tensor<6x3x4xf32>) -> tensor<1x8x4xf32> epilogue(%sum: f32) {
    %1 = math.tanh %sum : f32
    conv.yield %1 : f32
  }
  return %0 : tensor<1x8x4xf32>
}

// Cropped elements have a gradient of zero.
// CHECK-LABEL: @cropped_input_gradient
// CHECK-NEXT: %[[DX:.*]] = conv.backward_input %arg0, %arg1 layout(nwc, ksc -> nwc) : {{.*}} -> tensor<1x6x4xf32>
// CHECK-NEXT: conv.pad %[[DX]] low [0, 2, 0] high [0, 0, 0] :
func.func @cropped_input_gradient(%dy: tensor<1x4x6xf32>, %w: tensor<6x3x4xf32>) -> tensor<1x8x4xf32> {
  %0 = conv.backward_input %dy, %w layout(nwc, ksc -> nwc) pad [[-2, 0]] : (tensor<1x4x6xf32>, tensor<6x3x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// CHECK-LABEL: @scheduled
// CHECK-NOT: conv.pad
func.func @scheduled(%x: tensor<1x8x4xf32>, %w: tensor<6x3x4xf32>) -> tensor<1x7x6xf32> {
  // expected-remark @+1 {{padding is not split: the convolution has a schedule, which is for its present form}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) pad [[0, 1]] schedule some_solver<rows = 64>
       : (tensor<1x8x4xf32>, tensor<6x3x4xf32>) -> tensor<1x7x6xf32>
  return %0 : tensor<1x7x6xf32>
}

// CHECK-LABEL: @too_long
// CHECK-NOT: conv.pad
func.func @too_long(%x: tensor<1x2147483647x1xf16>, %w: tensor<1x3x1xf16>) -> tensor<1x2147483646x1xf16> {
  // expected-remark-re @+1 {{padding is not split: {{.*}}2147483648}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) pad [[0, 1]]
       : (tensor<1x2147483647x1xf16>, tensor<1x3x1xf16>) -> tensor<1x2147483646x1xf16>
  return %0 : tensor<1x2147483646x1xf16>
}
