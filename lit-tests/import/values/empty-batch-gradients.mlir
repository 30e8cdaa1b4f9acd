// The filter gradient of an empty batch is zeros.
// RUN: convoy run %s --backend cpu --check
// INPUT:
// INPUT: -3 -3 -2 2
// INPUT:
// RESULT:
// RESULT: 0 0 0 0
func.func public @main(%arg0: tensor<0x4x1xf32>, %arg1: tensor<2x1x2xf32>, %arg2: tensor<0x3x2xf32>) -> (tensor<0x4x1xf32>, tensor<2x1x2xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<0x4x1xf32>, tensor<2x1x2xf32>) -> tensor<0x3x2xf32>
  %1 = stablehlo.reverse %arg1, dims = [0] : tensor<2x1x2xf32>
  %2 = stablehlo.convolution(%arg2, %1) dim_numbers = [b, 0, f]x[0, o, i]->[b, 0, f], window = {stride = [1], pad = [[1, 1]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<0x3x2xf32>, tensor<2x1x2xf32>) -> tensor<0x4x1xf32>
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %3 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x1x2xf32>
  return %2, %3 : tensor<0x4x1xf32>, tensor<2x1x2xf32>
}
