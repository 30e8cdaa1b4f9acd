// Groups, channels first, in f16.
// RUN: convoy run %s --backend cpu --check
// INPUT: -2 4 3 -4 3 3 0 -1 4 4 2 -1 -3 4 -2 1 2 -2 -2 2 -3 2 4 2
// INPUT: 1 0 4 -3 -1 1 1 -4 -3 2 3 1 4 -1 -2 3 -4 -3 -3 -1 -3 3 3 -1 -4 2 -4 1 -3 4 2 4
// INPUT: 1 2 -1 3
// RESULT: 0 19 6 0 8 0 55 0
func.func public @main(%arg0: tensor<1x4x2x3xf16>, %arg1: tensor<4x2x2x2xf16>, %arg2: tensor<4xf16>) -> (tensor<1x4x1x2xf16>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {stride = [1, 1], pad = [[0, 0], [0, 0]], lhs_dilate = [1, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x4x2x3xf16>, tensor<4x2x2x2xf16>) -> tensor<1x4x1x2xf16>
  %1 = stablehlo.broadcast_in_dim %arg2, dims = [0] : (tensor<4xf16>) -> tensor<4x1x1xf16>
  %2 = stablehlo.broadcast_in_dim %1, dims = [1, 2, 3] : (tensor<4x1x1xf16>) -> tensor<1x4x1x1xf16>
  %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1, 2, 3] : (tensor<1x4x1x1xf16>) -> tensor<1x4x1x2xf16>
  %4 = stablehlo.add %0, %3 : tensor<1x4x1x2xf16>
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f16>
  %5 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f16>) -> tensor<1x4x1x2xf16>
  %6 = stablehlo.maximum %4, %5 : tensor<1x4x1x2xf16>
  return %6 : tensor<1x4x1x2xf16>
}
