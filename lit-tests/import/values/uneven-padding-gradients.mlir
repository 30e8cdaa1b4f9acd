// Both gradients of a strided convolution whose padding differs on the two sides.
// RUN: convoy run %s --backend cpu --check
// INPUT: 1 0 -3 3 3 -2
// INPUT: -4 -2 -3 3 0 0
// INPUT: -2 0 4 -2 2 -4
// RESULT: -12 -18 0 -18 0 0
// RESULT: -2 10 6 -12 -8 -6
func.func public @main(%arg0: tensor<1x6x1xf32>, %arg1: tensor<3x1x2xf32>, %arg2: tensor<1x3x2xf32>) -> (tensor<1x6x1xf32>, tensor<3x1x2xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[2, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x6x1xf32>, tensor<3x1x2xf32>) -> tensor<1x3x2xf32>
  %1 = stablehlo.convolution(%arg0, %arg2) dim_numbers = [f, 0, b]x[i, 0, o]->[0, b, f], window = {stride = [1], pad = [[2, -1]], lhs_dilate = [1], rhs_dilate = [2], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x6x1xf32>, tensor<1x3x2xf32>) -> tensor<3x1x2xf32>
  %2 = stablehlo.reverse %arg1, dims = [0] : tensor<3x1x2xf32>
  %3 = stablehlo.convolution(%arg2, %2) dim_numbers = [b, 0, f]x[0, o, i]->[b, 0, f], window = {stride = [1], pad = [[0, 3]], lhs_dilate = [2], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x2xf32>, tensor<3x1x2xf32>) -> tensor<1x6x1xf32>
  return %3, %1 : tensor<1x6x1xf32>, tensor<3x1x2xf32>
}
