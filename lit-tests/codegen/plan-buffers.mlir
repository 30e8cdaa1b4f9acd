// RUN: conv-opt %s --split-input-file --convert-conv-to-exec=target=host --exec-plan-buffers | FileCheck %s

// The third buffer takes the place of the first, and offsets are multiples of 256.
// CHECK-LABEL: func.func @chain(
// CHECK: exec.buffer at 0 :
// CHECK: exec.buffer at 512 :
// CHECK: exec.buffer at 0 :
// CHECK-NOT: exec.buffer
func.func @chain(%x: tensor<65xf32>) -> tensor<65xf32> {
  %0 = arith.negf %x : tensor<65xf32>
  %1 = arith.negf %0 : tensor<65xf32>
  %2 = arith.negf %1 : tensor<65xf32>
  %3 = arith.negf %2 : tensor<65xf32>
  return %3 : tensor<65xf32>
}

// -----

// A later use of a view keeps the first buffer alive.
// CHECK-LABEL: func.func @view(
// CHECK: exec.buffer at 0 :
// CHECK: exec.buffer at 256 :
// CHECK: exec.buffer at 512 :
func.func @view(%x: tensor<8x8xf32>) -> tensor<64xf32> {
  %0 = arith.negf %x : tensor<8x8xf32>
  %flat = conv.reshape %0 : tensor<8x8xf32> -> tensor<64xf32>
  %1 = arith.negf %flat : tensor<64xf32>
  %2 = arith.negf %1 : tensor<64xf32>
  %3 = arith.addf %2, %flat : tensor<64xf32>
  return %3 : tensor<64xf32>
}

// -----

// The largest buffer is placed first, and an empty one takes no room.
// CHECK-LABEL: func.func @sizes(
// CHECK: exec.buffer at 1024 : memref<4xf32>
// CHECK: exec.buffer at 0 : memref<256xf32>
// CHECK: exec.buffer at 0 : memref<0xf32>
func.func @sizes(%x: tensor<4xf32>, %none: tensor<0xf32>) -> (tensor<256xf32>, tensor<f32>) {
  %0 = arith.negf %x : tensor<4xf32>
  %1 = conv.pad %0 low [0] high [252] : tensor<4xf32> -> tensor<256xf32>
  %2 = arith.negf %1 : tensor<256xf32>
  %3 = arith.negf %none : tensor<0xf32>
  %4 = conv.reduce sum %3 dims [0] : tensor<0xf32> -> tensor<f32>
  return %2, %4 : tensor<256xf32>, tensor<f32>
}

// -----

// A choice's scratch has room for its largest candidate, whose arena starts at 0.
// CHECK-LABEL: func.func @choice(
// CHECK: exec.choice {{.*}} scratch %{{.*}} : memref<512xi8>
// CHECK: candidate "roundabout"
// CHECK: exec.buffer at 0 :
// CHECK: exec.buffer at 256 :
func.func @choice(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = conv.choice %x : (tensor<64xf32>) -> tensor<64xf32> problem {
  ^bb0(%a: tensor<64xf32>):
    %0 = conv.softmax %a dim 0 : tensor<64xf32>
    conv.yield %0 : tensor<64xf32>
  } candidate "direct" {
  ^bb0(%a: tensor<64xf32>):
    %0 = conv.softmax %a dim 0 : tensor<64xf32>
    conv.yield %0 : tensor<64xf32>
  } candidate "roundabout" {
  ^bb0(%a: tensor<64xf32>):
    %0 = conv.reverse %a dims [0] : tensor<64xf32>
    %1 = conv.softmax %0 dim 0 : tensor<64xf32>
    %2 = conv.reverse %1 dims [0] : tensor<64xf32>
    conv.yield %2 : tensor<64xf32>
  }
  return %y : tensor<64xf32>
}
