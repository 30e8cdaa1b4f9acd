// Activations that are calls, chlo ops and selects.
// RUN: convoy run %s --backend cpu --check
// INPUT: -1.5 0 0.5 2
// RESULT: -0.0149999997 0 0.5 2
// RESULT: -0.100210831 0 0.345731229 1.95449972
// RESULT: -1 0 1 1
// RESULT: -1.14471424 0 0.793700516 1.25992107
// RESULT: 2.3524096 1 1.12762594 3.76219583
// RESULT: -2.12927938 0 0.521095335 3.62686038
// RESULT: 1 1 1 1
func.func public @main(%arg0: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xi1>) {
  %0 = call @leaky_relu(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %cst = stablehlo.constant dense<5.000000e-01> : tensor<f32>
  %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %2 = stablehlo.multiply %1, %arg0 : tensor<4xf32>
  %3 = stablehlo.negate %arg0 : tensor<4xf32>
  %cst_0 = stablehlo.constant dense<0.707106769> : tensor<f32>
  %4 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %5 = stablehlo.multiply %3, %4 : tensor<4xf32>
  %6 = chlo.erfc %5 : tensor<4xf32> -> tensor<4xf32>
  %7 = stablehlo.multiply %2, %6 : tensor<4xf32>
  %8 = stablehlo.sign %arg0 : tensor<4xf32>
  %9 = stablehlo.cbrt %arg0 : tensor<4xf32>
  %10 = chlo.cosh %arg0 : tensor<4xf32> -> tensor<4xf32>
  %11 = chlo.sinh %arg0 : tensor<4xf32> -> tensor<4xf32>
  %12 = stablehlo.is_finite %arg0 : (tensor<4xf32>) -> tensor<4xi1>
  return %0, %7, %8, %9, %10, %11, %12 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xi1>
}
func.func private @leaky_relu(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.compare GE, %arg0, %0, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %cst_0 = stablehlo.constant dense<0.00999999977> : tensor<f32>
  %2 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %3 = stablehlo.multiply %2, %arg0 : tensor<4xf32>
  %4 = call @_where(%1, %arg0, %3) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %4 : tensor<4xf32>
}
func.func private @_where(%arg0: tensor<4xi1>, %arg1: tensor<4xf32>, %arg2: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<4xi1>, tensor<4xf32>
  return %0 : tensor<4xf32>
}
