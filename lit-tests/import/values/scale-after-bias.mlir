// A scale after a bias scales the bias too.
// RUN: convoy run %s --backend cpu --check
// INPUT: 2 -3 1
// INPUT: -1 -2 4 0
// INPUT: 10 20
// RESULT: -8 32 34 52
func.func public @main(%arg0: tensor<1x3x1xf32>, %arg1: tensor<2x1x2xf32>, %arg2: tensor<2xf32>) -> (tensor<1x2x2xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x1xf32>, tensor<2x1x2xf32>) -> tensor<1x2x2xf32>
  %1 = stablehlo.broadcast_in_dim %arg2, dims = [2] : (tensor<2xf32>) -> tensor<1x1x2xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x1x2xf32>) -> tensor<1x2x2xf32>
  %3 = stablehlo.add %0, %2 : tensor<1x2x2xf32>
  %cst = stablehlo.constant dense<2.000000e+00> : tensor<f32>
  %4 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x2x2xf32>
  %5 = stablehlo.multiply %3, %4 : tensor<1x2x2xf32>
  return %5 : tensor<1x2x2xf32>
}
