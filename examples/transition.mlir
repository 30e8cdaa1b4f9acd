// The transition between two blocks of a network that activates before it convolves: ReLU, pooling, and a 1x1
// convolution that halves the channels.

!input  = tensor<1x56x56x64xf32>
!pooled = tensor<1x28x28x64xf32>
!filter = tensor<32x1x1x64xf32>
!output = tensor<1x28x28x32xf32>

func.func @main(%input: !input, %filter: !filter) -> !output {
  %relu = conv.clamp %input [0.0, inf] : !input
  %pooled = conv.pool max %relu window [1, 2, 2, 1] stride [1, 2, 2, 1] : !input -> !pooled
  %output = conv.forward %pooled, %filter layout(nhwc, krsc -> nhwc) : (!pooled, !filter) -> !output
  return %output : !output
}
