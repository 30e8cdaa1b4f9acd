// Unsigned integers. The numbers here are their bits, read as signed.
// RUN: convoy run %s --backend cpu --check
// INPUT: -56 3 -1
// INPUT: 3 -56 1
// INPUT: -3 200.699997 300
// RESULT: 0 1 0
// RESULT: -56 -56 -1
// RESULT: 66 0 -1
// RESULT: 25 0 127
// RESULT: 200 3 255
// RESULT: 0 -56 -1
// RESULT: -1
func.func public @main(%arg0: tensor<3xui8>, %arg1: tensor<3xui8>, %arg2: tensor<3xf32>) -> (tensor<3xi1>, tensor<3xui8>, tensor<3xui8>, tensor<3xui8>, tensor<3xf32>, tensor<3xui8>, tensor<ui8>) {
  %0 = stablehlo.compare LT, %arg0, %arg1, UNSIGNED : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xi1>
  %1 = stablehlo.maximum %arg0, %arg1 : tensor<3xui8>
  %2 = stablehlo.divide %arg0, %arg1 : tensor<3xui8>
  %3 = stablehlo.shift_right_logical %arg0, %arg1 : tensor<3xui8>
  %4 = stablehlo.convert %arg0 : (tensor<3xui8>) -> tensor<3xf32>
  %5 = stablehlo.convert %arg2 : (tensor<3xf32>) -> tensor<3xui8>
  %c = stablehlo.constant dense<0> : tensor<ui8>
  %6 = stablehlo.reduce(%arg0 init: %c) applies stablehlo.maximum across dimensions = [0] : (tensor<3xui8>, tensor<ui8>) -> tensor<ui8>
  return %0, %1, %2, %3, %4, %5, %6 : tensor<3xi1>, tensor<3xui8>, tensor<3xui8>, tensor<3xui8>, tensor<3xf32>, tensor<3xui8>, tensor<ui8>
}
