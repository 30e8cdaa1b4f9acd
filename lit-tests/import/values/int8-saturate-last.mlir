// Sums past the range of i8 come back into it through the bias.
// RUN: convoy run %s --backend cpu --check
// INPUT: 100 -100 127 1
// INPUT: 3 3
// INPUT: -250 250
// RESULT: 50 -50 127 127
func.func public @main(%arg0: tensor<1x2x2xi8>, %arg1: tensor<1x1x2xi8>, %arg2: tensor<2xi32>) -> (tensor<1x2x2xi8>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x2x2xi8>, tensor<1x1x2xi8>) -> tensor<1x2x2xi32>
  %1 = stablehlo.broadcast_in_dim %arg2, dims = [2] : (tensor<2xi32>) -> tensor<1x1x2xi32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1, 2] : (tensor<1x1x2xi32>) -> tensor<1x2x2xi32>
  %3 = stablehlo.add %0, %2 : tensor<1x2x2xi32>
  %c = stablehlo.constant dense<-128> : tensor<i32>
  %c_0 = stablehlo.constant dense<127> : tensor<i32>
  %4 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<1x2x2xi32>
  %5 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<1x2x2xi32>
  %6 = stablehlo.clamp %4, %3, %5 : tensor<1x2x2xi32>
  %7 = stablehlo.convert %6 : (tensor<1x2x2xi32>) -> tensor<1x2x2xi8>
  return %7 : tensor<1x2x2xi8>
}
