// Without a clamp, a convert to a narrower integer wraps, and one to a float keeps all.
// RUN: convoy run %s --backend cpu --check
// INPUT: -128 -5 -3 -1 1 3 5 127
// INPUT: 3
// RESULT: -128 -15 -9 -3 3 9 15 125
// RESULT: -384 -15 -9 -3 3 9 15 381
func.func public @main(%arg0: tensor<1x8x1xi8>, %arg1: tensor<1x1x1xi8>) -> (tensor<1x8x1xi8>, tensor<1x8x1xf32>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x1xi8>, tensor<1x1x1xi8>) -> tensor<1x8x1xi32>
  %1 = stablehlo.convert %0 : (tensor<1x8x1xi32>) -> tensor<1x8x1xi8>
  %2 = stablehlo.convert %0 : (tensor<1x8x1xi32>) -> tensor<1x8x1xf32>
  return %1, %2 : tensor<1x8x1xi8>, tensor<1x8x1xf32>
}
