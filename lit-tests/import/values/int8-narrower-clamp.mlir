// A clamp to less than the range of i8 keeps its bounds.
// RUN: convoy run %s --backend cpu --check
// INPUT: -128 -5 -3 -1 1 3 5 127
// INPUT: 1
// RESULT: -127 -5 -3 -1 1 3 5 100
func.func public @main(%arg0: tensor<1x8x1xi8>, %arg1: tensor<1x1x1xi8>) -> (tensor<1x8x1xi8>) {
  %0 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x1xi8>, tensor<1x1x1xi8>) -> tensor<1x8x1xi32>
  %c = stablehlo.constant dense<-127> : tensor<i32>
  %c_0 = stablehlo.constant dense<100> : tensor<i32>
  %1 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<1x8x1xi32>
  %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<1x8x1xi32>
  %3 = stablehlo.clamp %1, %0, %2 : tensor<1x8x1xi32>
  %4 = stablehlo.convert %3 : (tensor<1x8x1xi32>) -> tensor<1x8x1xi8>
  return %4 : tensor<1x8x1xi8>
}
