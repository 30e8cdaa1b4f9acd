// The filter gradient of a grouped convolution has batch groups.
// RUN: convoy run %s --backend cpu --check
// INPUT: -3 -1 1 0 1 2 1 -4 4 1 4 -2 -1 3 -3 -4
// INPUT: -1 2 -3 3 -1 -2 0 4 3 3 -2 -4
// INPUT: 3 2 2 -4 -4 0 -1 -1 4 -3 0 -2 -2 3 -3 -2
// RESULT: 1 -18 -7 -16 19 12 4 -4 -10 -6 2 -8 11 11 -4 -8
// RESULT: 5 -21 -13 -6 21 -19 16 16 -1 5 4 -14
func.func public @main(%arg0: tensor<2x4x2xf32>, %arg1: tensor<3x1x4xf32>, %arg2: tensor<2x2x4xf32>) -> (tensor<2x4x2xf32>, tensor<3x1x4xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[0, 1]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<2x4x2xf32>, tensor<3x1x4xf32>) -> tensor<2x2x4xf32>
  %1 = stablehlo.convolution(%arg0, %arg2) dim_numbers = [f, 0, b]x[i, 0, o]->[0, b, f], window = {stride = [1], pad = [[0, 1]], lhs_dilate = [1], rhs_dilate = [2], reverse = [false]} {batch_group_count = 2 : i64, feature_group_count = 1 : i64} : (tensor<2x4x2xf32>, tensor<2x2x4xf32>) -> tensor<3x1x4xf32>
  %2 = stablehlo.reshape %arg1 : (tensor<3x1x4xf32>) -> tensor<3x1x2x2xf32>
  %3 = stablehlo.transpose %2, dims = [0, 2, 1, 3] : (tensor<3x1x2x2xf32>) -> tensor<3x2x1x2xf32>
  %4 = stablehlo.reshape %3 : (tensor<3x2x1x2xf32>) -> tensor<3x2x2xf32>
  %5 = stablehlo.reverse %4, dims = [0] : tensor<3x2x2xf32>
  %6 = stablehlo.convolution(%arg2, %5) dim_numbers = [b, 0, f]x[0, o, i]->[b, 0, f], window = {stride = [1], pad = [[2, 1]], lhs_dilate = [2], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<2x2x4xf32>, tensor<3x2x2xf32>) -> tensor<2x4x2xf32>
  return %6, %1 : tensor<2x4x2xf32>, tensor<3x1x4xf32>
}
