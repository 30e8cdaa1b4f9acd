include "Base.td"

def Cudnn_Dialect : Dialect {
  let name = "cudnn";
  let cppNamespace = "::convoy::cudnn";
  let summary = "Calls of cuDNN, on tensors";
  let description = [{
    Each op is one library call, with the syntax and the meaning of the `conv` op of the same name, so the
    interpreter runs it. Its verifier also rejects what cuDNN cannot compute faithfully, which
    [the cuDNN route](cudnn.md) lists.

    ```mlir
    %y = cudnn.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[0, 1], [0, 1]]
         : (tensor<1x8x8x16xf16>, tensor<16x2x2x16xf16>) -> tensor<1x8x8x16xf16>
    ```
  }];
}

def Cudnn_ForwardOp : Convoy_ConvolutionOp<Cudnn_Dialect, "forward"> {
  let summary = "`conv.forward` as a call of cuDNN";
}

def Cudnn_BackwardInputOp : Convoy_ConvolutionOp<Cudnn_Dialect, "backward_input"> {
  let summary = "`conv.backward_input` as a call of cuDNN";
}

def Cudnn_BackwardFilterOp : Convoy_ConvolutionOp<Cudnn_Dialect, "backward_filter"> {
  let summary = "`conv.backward_filter` as a call of cuDNN";
}

def Cudnn_SoftmaxOp : Convoy_SoftmaxOp<Cudnn_Dialect, "softmax"> {
  let summary = "`conv.softmax` as a call of cuDNN";
}

def Cudnn_LogSoftmaxOp : Convoy_SoftmaxOp<Cudnn_Dialect, "log_softmax"> {
  let summary = "`conv.log_softmax` as a call of cuDNN";
}
