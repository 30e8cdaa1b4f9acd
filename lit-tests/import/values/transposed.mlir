// A transposed convolution.
// RUN: convoy run %s --backend cpu --check
// INPUT: -4 4 -3 -3 1 -3
// INPUT: 3 3 -1 -1 -1 2
// RESULT: 12 0 -3 6 -25 2
func.func public @main(%arg0: tensor<1x3x2xf32>, %arg1: tensor<3x2x1xf32>) -> (tensor<1x6x1xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[2, 1]], lhs_dilate = [2], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x2xf32>, tensor<3x2x1xf32>) -> tensor<1x6x1xf32>
  return %0 : tensor<1x6x1xf32>
}
