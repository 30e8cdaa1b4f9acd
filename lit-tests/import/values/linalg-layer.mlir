// A layer as torch-mlir writes it: a pad, a convolution that starts from the bias, a ReLU and a pooling.
// RUN: convoy run %s --backend cpu --check
// RUN: convoy import %s | FileCheck %s
// INPUT: 1 2 3 4
// INPUT: 10 1 -1 0
// INPUT: 100 2
// RESULT: 112 134 2 0
// CHECK: conv.pad
// CHECK: conv.forward {{.*}} layout(nchw, kcrs -> nchw)
// CHECK: conv.pool
#all = affine_map<(n, c, h, w) -> (n, c, h, w)>
#first = affine_map<(n, c, h, w) -> (0, c, 0, w)>
!sums = tensor<1x2x1x4xf32>
func.func @main(%x: tensor<1x1x1x4xf32>, %w: tensor<2x1x1x2xf32>, %bias: tensor<2xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %x low[0, 0, 0, 1] high[0, 0, 0, 0] {
  ^bb0(%n: index, %c: index, %i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<1x1x1x4xf32> to tensor<1x1x1x5xf32>
  %empty = tensor.empty() : !sums
  %start = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%empty : !sums) dimensions = [0, 2, 3]
  %sums = linalg.conv_2d_nchw_fchw ins(%padded, %w : tensor<1x1x1x5xf32>, tensor<2x1x1x2xf32>) outs(%start : !sums) -> !sums
  %relu = linalg.generic {indexing_maps = [#first, #all], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%sums : !sums) outs(%empty : !sums) {
  ^bb0(%in: f32, %out: f32):
    %positive = arith.cmpf ugt, %in, %zero : f32
    %kept = arith.select %positive, %in, %zero : f32
    linalg.yield %kept : f32
  } -> !sums
  %window = tensor.empty() : tensor<1x2xf32>
  %small = tensor.empty() : tensor<1x2x1x2xf32>
  %filled = linalg.fill ins(%least : f32) outs(%small : tensor<1x2x1x2xf32>) -> tensor<1x2x1x2xf32>
  %pooled = linalg.pooling_nchw_max {strides = dense<[1, 2]> : vector<2xi64>}
      ins(%relu, %window : !sums, tensor<1x2xf32>) outs(%filled : tensor<1x2x1x2xf32>) -> tensor<1x2x1x2xf32>
  %flat = call @flatten(%pooled) : (tensor<1x2x1x2xf32>) -> tensor<4xf32>
  return %flat : tensor<4xf32>
}
func.func private @flatten(%x: tensor<1x2x1x2xf32>) -> tensor<4xf32> {
  %0 = tensor.collapse_shape %x [[0, 1, 2, 3]] : tensor<1x2x1x2xf32> into tensor<4xf32>
  return %0 : tensor<4xf32>
}
