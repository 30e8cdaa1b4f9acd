// Scales that differ by channel, on the sums and on a side input.
// RUN: convoy run %s --backend cpu --check
// INPUT: -3 -4 -4 -4 -3 4
// INPUT: -3 1 2 -2 -2 -1 -2 4
// INPUT: 2 3
// INPUT: -3 4 3 3
// INPUT: 5 7
// RESULT: 19 7 19 90
func.func public @main(%arg0: tensor<1x3x2xf32>, %arg1: tensor<2x2x2xf32>, %arg2: tensor<2xf32>, %arg3: tensor<1x2x2xf32>, %arg4: tensor<2xf32>) -> (tensor<1x2x2xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x2xf32>, tensor<2x2x2xf32>) -> tensor<1x2x2xf32>
  %1 = stablehlo.broadcast_in_dim %arg2, dims = [2] : (tensor<2xf32>) -> tensor<1x1x2xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x1x2xf32>) -> tensor<1x2x2xf32>
  %3 = stablehlo.multiply %0, %2 : tensor<1x2x2xf32>
  %4 = stablehlo.broadcast_in_dim %arg4, dims = [2] : (tensor<2xf32>) -> tensor<1x1x2xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1, 2] : (tensor<1x1x2xf32>) -> tensor<1x2x2xf32>
  %6 = stablehlo.multiply %arg3, %5 : tensor<1x2x2xf32>
  %7 = stablehlo.add %3, %6 : tensor<1x2x2xf32>
  return %7 : tensor<1x2x2xf32>
}
