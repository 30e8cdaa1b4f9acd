// The strided 3x3 layer of ResNet-50's second stage, quantized to int8, as TensorFlow pads it: only after the last
// row and column. Nothing is fused yet. `convoy explain` shows that all of it becomes one convolution.

!input  = tensor<8x56x56x128xi8>
!padded = tensor<8x57x57x128xi8>
!filter = tensor<128x3x3x128xi8>
!sums   = tensor<8x28x28x128xi32>
!real   = tensor<8x28x28x128xf32>
!output = tensor<8x28x28x128xi8>

func.func @main(%input: !input {conv.name = "input"}, %filter: !filter {conv.name = "filter"},
                %bias: tensor<128xf32> {conv.name = "bias"}) -> !output {
  %padded = conv.pad %input low [0, 0, 0, 0] high [0, 1, 1, 0] : !input -> !padded
  %sums = conv.forward %padded, %filter layout(nhwc, krsc -> nhwc) stride [2, 2] : (!padded, !filter) -> !sums

  // The input's scale times the filter's, over the output's.
  %scale = arith.constant dense<2.5e-4> : !real
  %biases = conv.broadcast %bias dims [3] : tensor<128xf32> -> !real
  %real = conv.convert %sums : !sums -> !real
  %scaled = arith.mulf %real, %scale : !real
  %biased = arith.addf %scaled, %biases : !real
  %relu = conv.clamp %biased [0.0, inf] : !real

  %rounded = math.roundeven %relu : !real
  %clamped = conv.clamp %rounded [-128.0, 127.0] : !real
  %output = conv.convert %clamped round(zero) : !real -> !output
  return %output : !output
}
