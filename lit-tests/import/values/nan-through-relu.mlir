// ReLU keeps a NaN.
// RUN: convoy run %s --backend cpu --check
// INPUT: NaN -1 2
// INPUT: 3
// RESULT: NaN 0 6
func.func public @main(%arg0: tensor<1x3x1xf32>, %arg1: tensor<1x1x1xf32>) -> (tensor<1x3x1xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x1xf32>, tensor<1x1x1xf32>) -> tensor<1x3x1xf32>
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x3x1xf32>
  %2 = stablehlo.maximum %0, %1 : tensor<1x3x1xf32>
  return %2 : tensor<1x3x1xf32>
}
