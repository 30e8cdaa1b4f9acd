// What exporters other than JAX write: resources, batch norm, composites and custom calls.
// RUN: convoy run %s --backend cpu --check
// INPUT: 3 10
// RESULT: 2 6
// RESULT: 0.5 0.5
// RESULT: 3 10 1
func.func @forward(%x: tensor<1x2xf32>) -> (tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x3xf32>) {
  %one_two = stablehlo.constant dense_resource<weights> : tensor<2xf32>
  %variance = stablehlo.constant dense<[3.0, 15.0]> : tensor<2xf32>
  %0 = "stablehlo.batch_norm_inference"(%x, %one_two, %one_two, %one_two, %variance)
       {epsilon = 1.0 : f32, feature_index = 1 : i64}
       : (tensor<1x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %1 = stablehlo.composite "example.half" %x {decomposition = @half} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %erf = stablehlo.custom_call @mhlo.erf(%x) {mhlo.version = 1 : i64} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %last = stablehlo.slice %erf [0:1, 1:2] : (tensor<1x2xf32>) -> tensor<1x1xf32>
  %value = stablehlo.reshape %last : (tensor<1x1xf32>) -> tensor<f32>
  %2 = stablehlo.pad %x, %value, low = [0, 0], high = [0, 1], interior = [0, 0]
       : (tensor<1x2xf32>, tensor<f32>) -> tensor<1x3xf32>
  return %0, %1, %2 : tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x3xf32>
}
func.func private @half(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %zero = stablehlo.subtract %x, %x : tensor<1x2xf32>
  %0 = stablehlo.logistic %zero : tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}
{-#
  dialect_resources: { builtin: { weights: "0x040000000000803F00000040" } }
#-}
