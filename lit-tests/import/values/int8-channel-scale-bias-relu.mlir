// A quantized layer over three channels, which fill no vector.
// RUN: convoy run %s --backend cpu --check
// INPUT: -20 -14 8 -4 -7 -17 -13 15 14 13 3 -15 -7 1 20
// INPUT: -10 2 0 0 2 8 -16 20 15 11 -9 -2
// INPUT: 0.25 0.5
// INPUT: 1.5 -2
// RESULT: 84 0 80 0 34 127 0 0
func.func public @main(%arg0: tensor<1x5x3xi8>, %arg1: tensor<2x3x2xi8>, %arg2: tensor<2xf32>, %arg3: tensor<2xf32>) -> (tensor<1x4x2xi8>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x3xi8>, tensor<2x3x2xi8>) -> tensor<1x4x2xi32>
  %1 = stablehlo.convert %0 : (tensor<1x4x2xi32>) -> tensor<1x4x2xf32>
  %2 = stablehlo.broadcast_in_dim %arg2, dims = [2] : (tensor<2xf32>) -> tensor<1x1x2xf32>
  %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1, 2] : (tensor<1x1x2xf32>) -> tensor<1x4x2xf32>
  %4 = stablehlo.multiply %1, %3 : tensor<1x4x2xf32>
  %5 = stablehlo.broadcast_in_dim %arg3, dims = [2] : (tensor<2xf32>) -> tensor<1x1x2xf32>
  %6 = stablehlo.broadcast_in_dim %5, dims = [0, 1, 2] : (tensor<1x1x2xf32>) -> tensor<1x4x2xf32>
  %7 = stablehlo.add %4, %6 : tensor<1x4x2xf32>
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %8 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x4x2xf32>
  %9 = stablehlo.maximum %7, %8 : tensor<1x4x2xf32>
  %10 = call @round(%9) : (tensor<1x4x2xf32>) -> tensor<1x4x2xf32>
  %c = stablehlo.constant dense<-128> : tensor<i32>
  %c_0 = stablehlo.constant dense<127> : tensor<i32>
  %11 = call @clip(%10, %c, %c_0) : (tensor<1x4x2xf32>, tensor<i32>, tensor<i32>) -> tensor<1x4x2xf32>
  %12 = stablehlo.convert %11 : (tensor<1x4x2xf32>) -> tensor<1x4x2xi8>
  return %12 : tensor<1x4x2xi8>
}
func.func private @round(%arg0: tensor<1x4x2xf32>) -> tensor<1x4x2xf32> {
  %0 = stablehlo.round_nearest_even %arg0 : tensor<1x4x2xf32>
  return %0 : tensor<1x4x2xf32>
}
func.func private @clip(%arg0: tensor<1x4x2xf32>, %arg1: tensor<i32>, %arg2: tensor<i32>) -> tensor<1x4x2xf32> {
  %0 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<f32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<1x4x2xf32>
  %2 = stablehlo.maximum %1, %arg0 : tensor<1x4x2xf32>
  %3 = stablehlo.convert %arg2 : (tensor<i32>) -> tensor<f32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<f32>) -> tensor<1x4x2xf32>
  %5 = stablehlo.minimum %4, %2 : tensor<1x4x2xf32>
  return %5 : tensor<1x4x2xf32>
}
