// Negative padding crops.
// RUN: convoy run %s --backend cpu --check
// INPUT: 1 2 3 4 5
// INPUT: 10 1
// RESULT: 34 45 50
func.func public @main(%arg0: tensor<1x5x1xf32>, %arg1: tensor<2x1x1xf32>) -> (tensor<1x3x1xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[-2, 1]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x1xf32>, tensor<2x1x1xf32>) -> tensor<1x3x1xf32>
  return %0 : tensor<1x3x1xf32>
}
