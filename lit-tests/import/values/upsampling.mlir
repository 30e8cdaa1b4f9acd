// Nearest-neighbour upsampling and its gradient, which gather and scatter at known positions.
// RUN: convoy run %s --backend cpu --check
// INPUT: 1 2 3 4
// INPUT: 0 -1 2 4 0 2 -2 1
// RESULT: 1 1 2 2 3 3 4 4
// RESULT: -1 6 2 -1
func.func public @main(%arg0: tensor<2x2xf32>, %arg1: tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<2x2xf32>) {
  %0:2 = call @_resize(%arg0) : (tensor<2x2xf32>) -> (tensor<2x4xf32>, tensor<4x1xi32>)
  %1 = call @_resize_0(%0#1, %arg1) : (tensor<4x1xi32>, tensor<2x4xf32>) -> tensor<2x2xf32>
  return %0#0, %1 : tensor<2x4xf32>, tensor<2x2xf32>
}
func.func private @_resize(%arg0: tensor<2x2xf32>) -> (tensor<2x4xf32>, tensor<4x1xi32>) {
  %0 = stablehlo.iota dim = 0 : tensor<4xf32>
  %cst = stablehlo.constant dense<5.000000e-01> : tensor<f32>
  %1 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %2 = stablehlo.add %0, %1 : tensor<4xf32>
  %cst_0 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
  %3 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %4 = stablehlo.multiply %2, %3 : tensor<4xf32>
  %cst_1 = stablehlo.constant dense<4.000000e+00> : tensor<f32>
  %5 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %6 = stablehlo.divide %4, %5 : tensor<4xf32>
  %7 = stablehlo.floor %6 : tensor<4xf32>
  %8 = stablehlo.convert %7 : (tensor<4xf32>) -> tensor<4xi32>
  %c = stablehlo.constant dense<0> : tensor<i32>
  %9 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4xi32>
  %10 = stablehlo.compare LT, %8, %9, SIGNED : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi1>
  %c_2 = stablehlo.constant dense<2> : tensor<i32>
  %11 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<4xi32>
  %12 = stablehlo.add %8, %11 : tensor<4xi32>
  %13 = stablehlo.select %10, %12, %8 : tensor<4xi1>, tensor<4xi32>
  %14 = stablehlo.broadcast_in_dim %13, dims = [0] : (tensor<4xi32>) -> tensor<4x1xi32>
  %15 = "stablehlo.gather"(%arg0, %14) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 2, 1>}> : (tensor<2x2xf32>, tensor<4x1xi32>) -> tensor<2x4xf32>
  return %15, %14 : tensor<2x4xf32>, tensor<4x1xi32>
}
func.func private @_resize_0(%arg0: tensor<4x1xi32>, %arg1: tensor<2x4xf32>) -> tensor<2x2xf32> {
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
  %1 = "stablehlo.scatter"(%0, %arg0, %arg1) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [1], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>, unique_indices = false}> ({
  ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
    %2 = stablehlo.add %arg2, %arg3 : tensor<f32>
    stablehlo.return %2 : tensor<f32>
  }) : (tensor<2x2xf32>, tensor<4x1xi32>, tensor<2x4xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}
