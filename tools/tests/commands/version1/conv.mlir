// A layer whose values are small whole numbers, so that every backend gives just the same.
func.func @main(%input: tensor<1x3x3x8xf16> {conv.name = "input"}) -> (tensor<1x2x2x8xf16> {conv.name = "output"}) {
  %filter = arith.constant dense<2.0> : tensor<8x2x2x8xf16>
  %bias = arith.constant dense<[-600.0, -400.0, -200.0, 0.0, 1.0, 2.0, 3.0, 4.0]> : tensor<8xf16>
  %sums = conv.forward %input, %filter layout(nhwc, krsc -> nhwc) : (tensor<1x3x3x8xf16>, tensor<8x2x2x8xf16>) -> tensor<1x2x2x8xf16>
  %spread = conv.broadcast %bias dims [3] : tensor<8xf16> -> tensor<1x2x2x8xf16>
  %biased = arith.addf %sums, %spread : tensor<1x2x2x8xf16>
  %output = conv.clamp %biased [0.0, inf] : tensor<1x2x2x8xf16>
  return %output : tensor<1x2x2x8xf16>
}
