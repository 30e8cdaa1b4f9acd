// A sum of 4096 ones, which would stop at 2048 if it were kept in f16.
// RUN: convoy run %s --backend cpu --check
// INPUT: 1
// INPUT: 1
// RESULT: 4096
func.func public @main(%arg0: tensor<f16>, %arg1: tensor<f16>) -> (tensor<1x1x1xf16>) {
  %0 = stablehlo.broadcast_in_dim %arg0, dims = [] : (tensor<f16>) -> tensor<1x1x4096xf16>
  %1 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<f16>) -> tensor<1x4096x1xf16>
  %2 = stablehlo.convolution(%0, %1) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x1x4096xf16>, tensor<1x4096x1xf16>) -> tensor<1x1x1xf16>
  return %2 : tensor<1x1x1xf16>
}
