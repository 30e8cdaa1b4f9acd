// A program that expects no error is just inside the limit that its neighbour is past.
// RUN: conv-opt %s --convert-conv-to-exec=target=sm_80 --split-input-file --verify-diagnostics -o /dev/null

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 8, rows = 1, columns = 1>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf32>, %b: tensor<8x3x3x1xf32>) -> tensor<1x38x38x8xf32> {
  // expected-error @below {{lanes is 8, but must be a power of two up to 4}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 8, rows = 1, columns = 1>
       : (tensor<1x40x40x8xf32>, tensor<8x3x3x1xf32>) -> tensor<1x38x38x8xf32>
  return %0 : tensor<1x38x38x8xf32>
}

// -----

func.func @main(%a: tensor<1x40x40x6xf16>, %b: tensor<6x3x3x1xf16>) -> tensor<1x38x38x6xf16> {
  // expected-error @below {{that divides 6 channels}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 6
       schedule depthwise<lanes = 4, rows = 1, columns = 1>
       : (tensor<1x40x40x6xf16>, tensor<6x3x3x1xf16>) -> tensor<1x38x38x6xf16>
  return %0 : tensor<1x38x38x6xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 1, rows = 32, columns = 1>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  // expected-error @below {{rows is 33, but must be in 1..=32}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 1, rows = 33, columns = 1>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  // expected-error @below {{columns is 0, but must be in 1..=32}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 1, rows = 1, columns = 0>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 2, rows = 1, columns = 1, looped = 2>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  // expected-error @below {{looped is 3, but there are 2 spatial dimensions}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 2, rows = 1, columns = 1, looped = 3>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  // expected-error @below {{rows is 2, but must be 1 where the dimension is looped or missing}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 2, rows = 2, columns = 1, looped = 1>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 2, rows = 19, columns = 2, rounds = 38>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  // expected-error @below {{rounds is 39, but must be in 1..=38}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 2, rows = 19, columns = 2, rounds = 39>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x9x9x1xf16>) -> tensor<1x32x32x8xf16> {
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 1, rows = 1, columns = 1>
       : (tensor<1x40x40x8xf16>, tensor<8x9x9x1xf16>) -> tensor<1x32x32x8xf16>
  return %0 : tensor<1x32x32x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x10x10x1xf16>) -> tensor<1x31x31x8xf16> {
  // expected-error @below {{would unroll 100 taps, but has room for 99}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 1, rows = 1, columns = 1>
       : (tensor<1x40x40x8xf16>, tensor<8x10x10x1xf16>) -> tensor<1x31x31x8xf16>
  return %0 : tensor<1x31x31x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 2, rows = 14, columns = 8>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16> {
  // expected-error @below {{would unroll 2160 multiplications, but has room for 2048}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 2, rows = 15, columns = 8>
       : (tensor<1x40x40x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x38x38x8xf16>
  return %0 : tensor<1x38x38x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x7x7x1xf16>) -> tensor<1x34x34x8xf16> {
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 2, rows = 1, columns = 1>
       : (tensor<1x40x40x8xf16>, tensor<8x7x7x1xf16>) -> tensor<1x34x34x8xf16>
  return %0 : tensor<1x34x34x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf16>, %b: tensor<8x7x7x1xf16>) -> tensor<1x34x34x8xf16> {
  // expected-error @below {{registers, but has 216}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 4, rows = 1, columns = 1>
       : (tensor<1x40x40x8xf16>, tensor<8x7x7x1xf16>) -> tensor<1x34x34x8xf16>
  return %0 : tensor<1x34x34x8xf16>
}

// -----

func.func @main(%a: tensor<1x4x4x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x9x9x8xf16> {
  %0 = conv.backward_input %a, %b layout(nhwc, krsc -> nhwc) stride [2, 2] groups 8
       schedule depthwise<lanes = 2, rows = 2, columns = 4>
       : (tensor<1x4x4x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x9x9x8xf16>
  return %0 : tensor<1x9x9x8xf16>
}

// -----

func.func @main(%a: tensor<1x4x4x8xf16>, %b: tensor<8x3x3x1xf16>) -> tensor<1x9x9x8xf16> {
  // expected-error @below {{a tile's size is 3, but must be a multiple of the 2 phases}}
  %0 = conv.backward_input %a, %b layout(nhwc, krsc -> nhwc) stride [2, 2] groups 8
       schedule depthwise<lanes = 2, rows = 2, columns = 3>
       : (tensor<1x4x4x8xf16>, tensor<8x3x3x1xf16>) -> tensor<1x9x9x8xf16>
  return %0 : tensor<1x9x9x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x256xf16>, %b: tensor<1x34x34x256xf16>) -> tensor<256x7x7x1xf16> {
  %0 = conv.backward_filter %a, %b layout(nhwc, krsc -> nhwc) groups 256
       schedule depthwise<lanes = 2, rows = 1, columns = 1>
       : (tensor<1x40x40x256xf16>, tensor<1x34x34x256xf16>) -> tensor<256x7x7x1xf16>
  return %0 : tensor<256x7x7x1xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x256xf16>, %b: tensor<1x34x34x256xf16>) -> tensor<256x7x7x1xf16> {
  // expected-error @below {{would unroll 49 taps, but has room for 24}}
  %0 = conv.backward_filter %a, %b layout(nhwc, krsc -> nhwc) groups 256
       schedule depthwise<lanes = 4, rows = 1, columns = 1>
       : (tensor<1x40x40x256xf16>, tensor<1x34x34x256xf16>) -> tensor<256x7x7x1xf16>
  return %0 : tensor<256x7x7x1xf16>
}

// -----

func.func @main(%a: tensor<8x40x40x256xf16>, %b: tensor<8x38x38x256xf16>) -> tensor<256x3x3x1xf16> {
  %0 = conv.backward_filter %a, %b layout(nhwc, krsc -> nhwc) groups 256
       schedule depthwise<lanes = 2, rows = 1, columns = 1, rounds = 2>
       : (tensor<8x40x40x256xf16>, tensor<8x38x38x256xf16>) -> tensor<256x3x3x1xf16>
  return %0 : tensor<256x3x3x1xf16>
}

// -----

func.func @main(%a: tensor<8x40x40x256xf16>, %b: tensor<8x38x38x256xf16>) -> tensor<256x3x3x1xf16> {
  // expected-error @below {{needs more rounds, or it has 2888 parts and room for 2048}}
  %0 = conv.backward_filter %a, %b layout(nhwc, krsc -> nhwc) groups 256
       schedule depthwise<lanes = 2, rows = 1, columns = 1>
       : (tensor<8x40x40x256xf16>, tensor<8x38x38x256xf16>) -> tensor<256x3x3x1xf16>
  return %0 : tensor<256x3x3x1xf16>
}

// -----

func.func @main(%a: tensor<1x8x4xf16>, %b: tensor<8x3x1xf16>) -> tensor<1x6x8xf16> {
  // expected-error @below {{needs one channel and one filter in each group}}
  %0 = conv.forward %a, %b layout(nwc, ksc -> nwc) groups 4
       schedule depthwise<lanes = 1, rows = 1, columns = 1>
       : (tensor<1x8x4xf16>, tensor<8x3x1xf16>) -> tensor<1x6x8xf16>
  return %0 : tensor<1x6x8xf16>
}

// -----

func.func @main(%a: tensor<1x40x40x8xf64>, %b: tensor<8x3x3x1xf64>) -> tensor<1x38x38x8xf64> {
  // expected-error @below {{takes f16, bf16, f32 and i8, not f64}}
  %0 = conv.forward %a, %b layout(nhwc, krsc -> nhwc) groups 8
       schedule depthwise<lanes = 1, rows = 1, columns = 1>
       : (tensor<1x40x40x8xf64>, tensor<8x3x3x1xf64>) -> tensor<1x38x38x8xf64>
  return %0 : tensor<1x38x38x8xf64>
}

// -----

func.func @main(%a: tensor<1x4x8xf16>, %b: tensor<4x1x3xf16>) -> tensor<1x4x6xf16> {
  // expected-error @below {{needs a channels-last layout}}
  %0 = conv.forward %a, %b layout(ncw, kcs -> ncw) groups 4
       schedule depthwise<lanes = 1, rows = 1, columns = 1>
       : (tensor<1x4x8xf16>, tensor<4x1x3xf16>) -> tensor<1x4x6xf16>
  return %0 : tensor<1x4x6xf16>
}
