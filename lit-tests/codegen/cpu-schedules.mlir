// Schedules written by hand are followed, and give the interpreter's values.
// RUN: conv-opt %s --conv-to-cpu-pipeline | FileCheck %s
// RUN: convoy run %s --backend cpu --check 2>&1 | FileCheck %s --check-prefix=VALUES

// VALUES-COUNT-4: elements match

// CHECK-LABEL: func.func @main
func.func @main(%x: tensor<1x10x10x8xf32>, %w: tensor<3x3x3x8xf32>, %bytes: tensor<1x12x6xi8>,
                %filter: tensor<2x1x6xi8>, %each: tensor<8x3x3x1xf32>, %pair: tensor<3x1x2x8xf32>)
    -> (tensor<1x8x8x3xf32>, tensor<1x12x2xi32>, tensor<1x20x20x8xf32>, tensor<1x10x18x3xf32>) {
  // 64 pixels make 16 tiles, and so 8 tasks.
  // CHECK: exec.launch @blocked_{{.*}}tasks = 8
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc)
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 24, tiles = 2, panels = 1>
       : (tensor<1x10x10x8xf32>, tensor<3x3x3x8xf32>) -> tensor<1x8x8x3xf32>
  // CHECK: exec.launch @blocked_{{.*}}tasks = 4
  %1 = conv.forward %bytes, %filter layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 3, vectors = 2, dot = 4, depth = 1, tiles = 1, panels = 1>
       : (tensor<1x12x6xi8>, tensor<2x1x6xi8>) -> tensor<1x12x2xi32>
  // CHECK: exec.launch @channelwise_
  // CHECK-NOT: exec.launch @channelwise_
  %2 = conv.forward %x, %each layout(nhwc, krsc -> nhwc) pad [[6, 6], [6, 6]] groups 8
       schedule channelwise<pixels = 3>
       : (tensor<1x10x10x8xf32>, tensor<8x3x3x1xf32>) -> tensor<1x20x20x8xf32>
  // One launch for the even columns, and one for the odd.
  // CHECK: exec.launch @blocked_
  // CHECK: exec.launch @blocked_
  // CHECK-NOT: exec.launch @blocked_
  %3 = conv.forward %x, %pair layout(nhwc, krsc -> nhwc) input_dilation [1, 2]
       schedule blocked<pixels = 6, vectors = 1, dot = 1, depth = 256, tiles = 8, panels = 8>
       : (tensor<1x10x10x8xf32>, tensor<3x1x2x8xf32>) -> tensor<1x10x18x3xf32>
  return %0, %1, %2, %3 : tensor<1x8x8x3xf32>, tensor<1x12x2xi32>, tensor<1x20x20x8xf32>, tensor<1x10x18x3xf32>
}
