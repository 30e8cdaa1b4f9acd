// Starts are clamped, whether they are constants or arguments.
// RUN: convoy run %s --backend cpu --check
// INPUT: 1 2 3 4 5
// INPUT: 8 9
// INPUT: 1
// RESULT: 4 5
// RESULT: 1 2 3 8 9
// RESULT: 2 3
// RESULT: 1 8 9 4 5
func.func public @main(%arg0: tensor<5xf32>, %arg1: tensor<2xf32>, %arg2: tensor<ui32>) -> (tensor<2xf32>, tensor<5xf32>, tensor<2xf32>, tensor<5xf32>) {
  %c = stablehlo.constant dense<9> : tensor<ui32>
  %0 = stablehlo.dynamic_slice %arg0, %c, sizes = [2] : (tensor<5xf32>, tensor<ui32>) -> tensor<2xf32>
  %c_0 = stablehlo.constant dense<9> : tensor<ui32>
  %1 = stablehlo.dynamic_update_slice %arg0, %arg1, %c_0 : (tensor<5xf32>, tensor<2xf32>, tensor<ui32>) -> tensor<5xf32>
  %2 = stablehlo.dynamic_slice %arg0, %arg2, sizes = [2] : (tensor<5xf32>, tensor<ui32>) -> tensor<2xf32>
  %3 = stablehlo.dynamic_update_slice %arg0, %arg1, %arg2 : (tensor<5xf32>, tensor<2xf32>, tensor<ui32>) -> tensor<5xf32>
  return %0, %1, %2, %3 : tensor<2xf32>, tensor<5xf32>, tensor<2xf32>, tensor<5xf32>
}
