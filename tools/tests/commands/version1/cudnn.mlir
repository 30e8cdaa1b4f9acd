module {
  func.func @main(%arg0: tensor<1x3x3x8xf16> {conv.name = "input"}) -> (tensor<1x2x2x8xf16> {conv.name = "output"}) {
    %cst = arith.constant dense<2.000000e+00> : tensor<8x2x2x8xf16>
    %cst_0 = arith.constant dense<[-6.000000e+02, -4.000000e+02, -2.000000e+02, 0.000000e+00, 1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00]> : tensor<8xf16>
    %0 = cudnn.forward %arg0, %cst layout(nhwc, krsc -> nhwc) : (tensor<1x3x3x8xf16>, tensor<8x2x2x8xf16>) -> tensor<1x2x2x8xf16> epilogue(%arg1: f16, %arg2 = %cst_0 dims [3] : tensor<8xf16>) {
      %1 = arith.addf %arg1, %arg2 : f16
      %2 = conv.clamp %1 [0.0, inf] : f16
      conv.yield %2 : f16
    }
    return %0 : tensor<1x2x2x8xf16>
  }
}

