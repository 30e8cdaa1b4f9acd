// Input and filter dilation at once, with a stride.
// RUN: convoy run %s --backend cpu --check
// INPUT: 1 2 3 4 5
// INPUT: 10 1
// RESULT: 2 20 5
func.func public @main(%arg0: tensor<1x5x1xf32>, %arg1: tensor<2x1x1xf32>) -> (tensor<1x3x1xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [3], pad = [[1, 2]], lhs_dilate = [2], rhs_dilate = [3], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x1xf32>, tensor<2x1x1xf32>) -> tensor<1x3x1xf32>
  return %0 : tensor<1x3x1xf32>
}
