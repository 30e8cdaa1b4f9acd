// Rounding takes ties to even.
// RUN: convoy run %s --backend cpu --check
// INPUT: -128 -5 -3 -1 1 3 5 127
// INPUT: 1
// RESULT: -64 -2 -2 0 0 2 2 64
func.func public @main(%arg0: tensor<1x8x1xi8>, %arg1: tensor<1x1x1xi8>) -> (tensor<1x8x1xi8>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x1xi8>, tensor<1x1x1xi8>) -> tensor<1x8x1xi32>
  %1 = stablehlo.convert %0 : (tensor<1x8x1xi32>) -> tensor<1x8x1xf32>
  %cst = stablehlo.constant dense<5.000000e-01> : tensor<f32>
  %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x8x1xf32>
  %3 = stablehlo.multiply %1, %2 : tensor<1x8x1xf32>
  %4 = stablehlo.round_nearest_even %3 : tensor<1x8x1xf32>
  %cst_0 = stablehlo.constant dense<-1.280000e+02> : tensor<f32>
  %cst_1 = stablehlo.constant dense<1.270000e+02> : tensor<f32>
  %5 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<1x8x1xf32>
  %6 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<1x8x1xf32>
  %7 = stablehlo.clamp %5, %4, %6 : tensor<1x8x1xf32>
  %8 = stablehlo.convert %7 : (tensor<1x8x1xf32>) -> tensor<1x8x1xi8>
  return %8 : tensor<1x8x1xi8>
}
