// A loop with fixed bounds is unrolled, and a branch becomes a select.
// RUN: convoy run %s --backend cpu --check
// INPUT: -1 2
// RESULT: -4 20
// RESULT: -3 6
func.func public @main(%arg0: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %c = stablehlo.constant dense<0> : tensor<i32>
  %c_0 = stablehlo.constant dense<0> : tensor<i32>
  %0:3 = stablehlo.while(%iterArg = %c_0, %iterArg_1 = %c, %iterArg_2 = %arg0) : tensor<i32>, tensor<i32>, tensor<2xf32>
  cond {
    %c_3 = stablehlo.constant dense<3> : tensor<i32>
    %6 = stablehlo.compare LT, %iterArg, %c_3, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %6 : tensor<i1>
  } do {
    %6:2 = func.call @closed_call(%iterArg_1, %iterArg_2) : (tensor<i32>, tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>)
    %c_3 = stablehlo.constant dense<1> : tensor<i32>
    %7 = stablehlo.add %iterArg, %c_3 : tensor<i32>
    stablehlo.return %7, %6#0, %6#1 : tensor<i32>, tensor<i32>, tensor<2xf32>
  }
  %1 = stablehlo.slice %arg0 [0:1] : (tensor<2xf32>) -> tensor<1xf32>
  %2 = stablehlo.reshape %1 : (tensor<1xf32>) -> tensor<f32>
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %3 = stablehlo.compare GT, %2, %cst, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %4 = stablehlo.convert %3 : (tensor<i1>) -> tensor<i32>
  %5 = "stablehlo.case"(%4) ({
    %cst_1 = stablehlo.constant dense<3.000000e+00> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<2xf32>
    %7 = stablehlo.multiply %arg0, %6 : tensor<2xf32>
    stablehlo.return %7 : tensor<2xf32>
  }, {
    %cst_1 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %6 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<2xf32>
    %7 = stablehlo.add %arg0, %6 : tensor<2xf32>
    stablehlo.return %7 : tensor<2xf32>
  }) : (tensor<i32>) -> tensor<2xf32>
  return %0#2, %5 : tensor<2xf32>, tensor<2xf32>
}
func.func private @closed_call(%arg0: tensor<i32>, %arg1: tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>) {
  %c = stablehlo.constant dense<1> : tensor<i32>
  %0 = stablehlo.add %arg0, %c : tensor<i32>
  %cst = stablehlo.constant dense<2.000000e+00> : tensor<f32>
  %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2xf32>
  %2 = stablehlo.multiply %arg1, %1 : tensor<2xf32>
  %3 = stablehlo.convert %arg0 : (tensor<i32>) -> tensor<f32>
  %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<f32>) -> tensor<2xf32>
  %5 = stablehlo.add %2, %4 : tensor<2xf32>
  return %0, %5 : tensor<i32>, tensor<2xf32>
}
