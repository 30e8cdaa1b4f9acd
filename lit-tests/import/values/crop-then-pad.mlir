// A crop and then padding are not their sum: the cropped element does not come back.
// RUN: convoy run %s --backend cpu --check
// INPUT: 1 2 3 4
// INPUT: 10 1
// RESULT: 2 23 34
func.func public @main(%arg0: tensor<1x4x1xf32>, %arg1: tensor<2x1x1xf32>) -> (tensor<1x3x1xf32>) {
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %0 = stablehlo.pad %arg0, %cst, low = [0, -1, 0], high = [0, 0, 0], interior = [0, 0, 0] : (tensor<1x4x1xf32>, tensor<f32>) -> tensor<1x3x1xf32>
  %1 = stablehlo.convolution(%0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[1, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x1xf32>, tensor<2x1x1xf32>) -> tensor<1x3x1xf32>
  return %1 : tensor<1x3x1xf32>
}
