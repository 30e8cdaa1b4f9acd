// An addend that has as many elements as there are channels, but runs along the width, is no bias.
// RUN: convoy run %s --backend cpu --check
// INPUT: 2 3 -4 3 0 0
// INPUT: 1 -2 4 -4 -2 -1 1 -1
// INPUT: 10 20
// RESULT: 35 -5 28 16
func.func public @main(%arg0: tensor<1x3x2xf32>, %arg1: tensor<2x2x2xf32>, %arg2: tensor<2xf32>) -> (tensor<1x2x2xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x2xf32>, tensor<2x2x2xf32>) -> tensor<1x2x2xf32>
  %1 = stablehlo.broadcast_in_dim %arg2, dims = [1] : (tensor<2xf32>) -> tensor<1x2x1xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x2x1xf32>) -> tensor<1x2x2xf32>
  %3 = stablehlo.add %0, %2 : tensor<1x2x2xf32>
  return %3 : tensor<1x2x2xf32>
}
