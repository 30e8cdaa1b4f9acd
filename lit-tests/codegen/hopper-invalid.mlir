// A program that expects no error is just inside the limit that its neighbour is past.
// RUN: conv-opt %s --convert-conv-to-exec --split-input-file --verify-diagnostics -o /dev/null

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 128, columns = 160, turns = 2>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{a thread would hold 168 sums, but has registers for 160}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 128, columns = 168, turns = 2>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 192, turns = 3>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{a thread would hold 100 sums, but has registers for 96}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 200, turns = 3>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{rows is 192, but must be a multiple of 128 up to 512}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 192, columns = 8, team = 2>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{columns is 12, but must be a multiple of 8 up to 256}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 12>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{either team or turns may be 2 or 3}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8, team = 2, turns = 2>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{depth is 16, but must be 32, 64 or 128}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8, depth = 16>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 128, columns = 128, turns = 2, stages = 6>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{has room for 6, not 7}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 128, columns = 128, turns = 2, stages = 7>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8, parts = 2>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{3 parts are too many for a reduction of 2 chunks}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8, parts = 3>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{a resident filter takes no filter gradient, no strided input gradient and no parts}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8, resident = true, parts = 2>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{merge needs a strided input gradient with one group}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8, merge = true>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{pack is 2, which does not divide 1 groups}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8, pack = 2>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16> {
  // expected-error @below {{unknown field `tiles`}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8, tiles = 2>
       : (tensor<2x14x14x128xf16>, tensor<128x3x3x128xf16>) -> tensor<2x14x14x128xf16>
  return %0 : tensor<2x14x14x128xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<8x1x1x128xf16>) -> tensor<2x2x14x8xf16> {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) stride [8, 1]
       schedule hopper<rows = 64, columns = 8>
       : (tensor<2x14x14x128xf16>, tensor<8x1x1x128xf16>) -> tensor<2x2x14x8xf16>
  return %0 : tensor<2x2x14x8xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<8x1x1x128xf16>) -> tensor<2x2x14x8xf16> {
  // expected-error @below {{takes strides up to 8, not 9}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) stride [9, 1]
       schedule hopper<rows = 64, columns = 8>
       : (tensor<2x14x14x128xf16>, tensor<8x1x1x128xf16>) -> tensor<2x2x14x8xf16>
  return %0 : tensor<2x2x14x8xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<8x1x1x128xf16>) -> tensor<2x142x14x8xf16> {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[128, 0], [0, 0]]
       schedule hopper<rows = 64, columns = 8>
       : (tensor<2x14x14x128xf16>, tensor<8x1x1x128xf16>) -> tensor<2x142x14x8xf16>
  return %0 : tensor<2x142x14x8xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf16>, %w: tensor<8x1x1x128xf16>) -> tensor<2x143x14x8xf16> {
  // expected-error @below {{takes padding and filters that reach under 128 pixels}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[129, 0], [0, 0]]
       schedule hopper<rows = 64, columns = 8>
       : (tensor<2x14x14x128xf16>, tensor<8x1x1x128xf16>) -> tensor<2x143x14x8xf16>
  return %0 : tensor<2x143x14x8xf16>
}

// -----

func.func @main(%x: tensor<2x14x14x128xf32>, %w: tensor<128x3x3x128xf32>) -> tensor<2x14x14x128xf32> {
  // expected-error @below {{with --allow-tf32 f32, not f32}}
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<rows = 64, columns = 8>
       : (tensor<2x14x14x128xf32>, tensor<128x3x3x128xf32>) -> tensor<2x14x14x128xf32>
  return %0 : tensor<2x14x14x128xf32>
}

// -----

func.func @main(%x: tensor<1x9x4608xf16>, %w: tensor<8x1x4608xf16>) -> tensor<1x9x8xf16> {
  // expected-error @below {{a cluster takes 2 to 8 parts, not 1}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule hopper<rows = 64, columns = 8, cluster = true>
       : (tensor<1x9x4608xf16>, tensor<8x1x4608xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}

// -----

func.func @main(%x: tensor<1x9x4608xf16>, %w: tensor<8x1x4608xf16>) -> tensor<1x9x8xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule hopper<rows = 64, columns = 8, parts = 2, cluster = true>
       : (tensor<1x9x4608xf16>, tensor<8x1x4608xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}

// -----

func.func @main(%x: tensor<1x9x4608xf16>, %w: tensor<8x1x4608xf16>) -> tensor<1x9x8xf16> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule hopper<rows = 64, columns = 8, parts = 8, cluster = true>
       : (tensor<1x9x4608xf16>, tensor<8x1x4608xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}

// -----

func.func @main(%x: tensor<1x9x4608xf16>, %w: tensor<8x1x4608xf16>) -> tensor<1x9x8xf16> {
  // expected-error @below {{a cluster takes 2 to 8 parts, not 9}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule hopper<rows = 64, columns = 8, parts = 9, cluster = true>
       : (tensor<1x9x4608xf16>, tensor<8x1x4608xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}

// -----

func.func @main(%x: tensor<1x9x4608xf16>, %w: tensor<8x1x4608xf16>) -> tensor<1x9x8xf16> {
  // expected-error @below {{a cluster has one tile, and so takes no turns}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule hopper<rows = 64, columns = 8, turns = 2, parts = 2, cluster = true>
       : (tensor<1x9x4608xf16>, tensor<8x1x4608xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}

// -----

func.func @main(%dy: tensor<1x4x128xf16>, %w: tensor<128x3x8xf16>) -> tensor<1x9x8xf16> {
  // expected-error @below {{a cluster takes a strided input gradient only with merge}}
  %0 = conv.backward_input %dy, %w layout(nwc, ksc -> nwc) stride [2]
       schedule hopper<rows = 64, columns = 8, parts = 2, cluster = true>
       : (tensor<1x4x128xf16>, tensor<128x3x8xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}

// -----

func.func @main(%dy: tensor<1x4x128xf16>, %w: tensor<128x3x8xf16>) -> tensor<1x9x8xf16> {
  %0 = conv.backward_input %dy, %w layout(nwc, ksc -> nwc) stride [2]
       schedule hopper<rows = 64, columns = 16, merge = true, parts = 2, cluster = true>
       : (tensor<1x4x128xf16>, tensor<128x3x8xf16>) -> tensor<1x9x8xf16>
  return %0 : tensor<1x9x8xf16>
}
