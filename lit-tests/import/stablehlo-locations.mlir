// An op's location is its place in this file, fused with the place and the name that JAX gave it.
// RUN: convoy import %s --locations | conv-opt --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

// CHECK: func.func @main({{.*}}conv.name = "image"{{.*}}conv.name = "gain", conv.unsigned
#image = loc("image")
func.func public @main(%arg0: tensor<2xf32> loc(#image), %gain: tensor<2xui8>) -> tensor<2xf32> {
  // CHECK: conv.convert {{.*}} loc("jit(f)/convert"(fused["{{.*}}stablehlo-locations.mlir":[[@LINE+1]]:8, "model.py":7:11]))
  %0 = stablehlo.convert %gain : (tensor<2xui8>) -> tensor<2xf32> loc(#convert)
  // CHECK: arith.mulf {{.*}} loc(callsite("{{.*}}":[[@LINE+5]]:8 at "{{.*}}":[[@LINE+1]]:8))
  %1 = call @scale(%arg0, %0) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc(unknown)
  return %1 : tensor<2xf32>
}
func.func private @scale(%arg0: tensor<2xf32>, %arg1: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "stablehlo.multiply"(%arg0, %arg1) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
#line = loc("model.py":7:11 to :30)
#frames = loc(callsite("f"(#line) at "<module>"("train.py":20:0)))
#convert = loc("jit(f)/convert"(#frames))
