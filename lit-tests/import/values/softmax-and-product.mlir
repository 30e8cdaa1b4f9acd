// The head of a classifier: a mean, a product with batch dimensions, and a softmax.
// RUN: convoy run %s --backend cpu --check
// INPUT: 0 -1 1 -1 1 0 1 -1
// INPUT: 0 1 1 -1 0 -1 1 0 -1 1 1 -1
// RESULT: 0.111165613 0.821408987 0.0674253553 0.383651733 0.232696548 0.383651733
func.func public @main(%arg0: tensor<2x2x2xf32>, %arg1: tensor<3x2x2xf32>) -> (tensor<2x3xf32>) {
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<2x2x2xf32>, tensor<f32>) -> tensor<2x2xf32>
  %cst_0 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
  %1 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
  %2 = stablehlo.divide %0, %1 : tensor<2x2xf32>
  %3 = stablehlo.dot_general %2, %arg1, batching_dims = [0] x [1], contracting_dims = [1] x [2], precision = [DEFAULT, DEFAULT] : (tensor<2x2xf32>, tensor<3x2x2xf32>) -> tensor<2x3xf32>
  %cst_1 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %4 = stablehlo.reduce(%3 init: %cst_1) applies stablehlo.maximum across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  %cst_2 = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %5 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<2xf32>
  %6 = stablehlo.maximum %5, %4 : tensor<2xf32>
  %7 = stablehlo.broadcast_in_dim %6, dims = [0] : (tensor<2xf32>) -> tensor<2x1xf32>
  %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x3xf32>
  %9 = stablehlo.subtract %3, %8 : tensor<2x3xf32>
  %10 = stablehlo.exponential %9 : tensor<2x3xf32>
  %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %11 = stablehlo.reduce(%10 init: %cst_3) applies stablehlo.add across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  %12 = stablehlo.broadcast_in_dim %11, dims = [0] : (tensor<2xf32>) -> tensor<2x1xf32>
  %13 = stablehlo.broadcast_in_dim %12, dims = [0, 1] : (tensor<2x1xf32>) -> tensor<2x3xf32>
  %14 = stablehlo.divide %10, %13 : tensor<2x3xf32>
  return %14 : tensor<2x3xf32>
}
