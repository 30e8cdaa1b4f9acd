// Three spatial dimensions of different sizes, in bf16 with f32 sums.
// RUN: convoy run %s --backend cpu --check
// INPUT: 4 -3 0 -1 0 -4 2 -1 3 -3 -1 -4 3 0 -1 4 1 4 2 1 0 -3 2 3
// INPUT: 2 -1 -4 2 -4 3 -3 -2 -3 0 -3 -2
// RESULT: -1 -24 18 -40 -1 1 7 -11
func.func public @main(%arg0: tensor<1x2x3x4x1xbf16>, %arg1: tensor<2x3x2x1x1xbf16>) -> (tensor<1x2x1x4x1xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, 1, 2, f]x[0, 1, 2, i, o]->[b, 0, 1, 2, f], window = {stride = [1, 1, 1], pad = [[0, 1], [0, 0], [1, 0]], lhs_dilate = [1, 1, 1], rhs_dilate = [1, 1, 1], reverse = [false, false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x2x3x4x1xbf16>, tensor<2x3x2x1x1xbf16>) -> tensor<1x2x1x4x1xf32>
  return %0 : tensor<1x2x1x4x1xf32>
}
