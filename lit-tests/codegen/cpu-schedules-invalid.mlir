// A program that expects no error is just inside the limit that its neighbour is past.
// RUN: conv-opt %s --convert-conv-to-exec=target=host --split-input-file --verify-diagnostics -o /dev/null

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{pixels is 0, but must be in 1..=16}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 0, vectors = 1, dot = 1, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{tiles is 4097, but must be in 1..=4096}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 64, tiles = 4097, panels = 1>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x8x4xf32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 12, vectors = 1, dot = 1, depth = 64, tiles = 4096, panels = 1>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{8 pixels by 4 vectors with dot = 1 need}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 8, vectors = 4, dot = 1, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{dot is 2, but must be 1 for f32}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 4, vectors = 1, dot = 2, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xi8>, %w: tensor<4x1x4xi8>) -> tensor<1x8x4xi32> {
  // expected-error @below {{dot is 1, but must be 2 or 4 for i8}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x8x4xi8>, tensor<4x1x4xi8>) -> tensor<1x8x4xi32>
  return %0 : tensor<1x8x4xi32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{missing field `depth`}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 4, vectors = 1, dot = 1, tiles = 1, panels = 1>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{unknown field `stages`}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 64, tiles = 1, panels = 1, stages = 2>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x0xf32>, %w: tensor<4x1x0xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{needs tensors that are not empty}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x8x0xf32>, tensor<4x1x0xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x2x4xf32> {
  // expected-error @below {{would add far more padding than the windows reach}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) stride [100000] pad [[100000, 0]]
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

// -----

// With more than 64 phases, zeros go between the input's elements. They count as padding.
func.func @main(%x: tensor<1x70x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x69x4xf32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) stride [92] input_dilation [91]
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x70x4xf32>, tensor<4x1x4xf32>) -> tensor<1x69x4xf32>
  return %0 : tensor<1x69x4xf32>
}

// -----

func.func @main(%x: tensor<1x70x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x69x4xf32> {
  // expected-error @below {{would add far more padding than the windows reach}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) stride [93] input_dilation [92]
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x70x4xf32>, tensor<4x1x4xf32>) -> tensor<1x69x4xf32>
  return %0 : tensor<1x69x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x2x4xf32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) stride [1000] pad [[1000, 0]]
       schedule blocked<pixels = 4, vectors = 1, dot = 1, depth = 64, tiles = 1, panels = 1>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x4xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{needs more than 1 group}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc)
       schedule channelwise<pixels = 4>
       : (tensor<1x8x4xf32>, tensor<4x1x4xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<18x1x2xf32>) -> tensor<1x8x18xf32> {
  // expected-error @below {{computes at most 8 channels for each group, not 9}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) groups 2
       schedule channelwise<pixels = 4>
       : (tensor<1x8x4xf32>, tensor<18x1x2xf32>) -> tensor<1x8x18xf32>
  return %0 : tensor<1x8x18xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<16x1x2xf32>) -> tensor<1x8x16xf32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) groups 2
       schedule channelwise<pixels = 8>
       : (tensor<1x8x4xf32>, tensor<16x1x2xf32>) -> tensor<1x8x16xf32>
  return %0 : tensor<1x8x16xf32>
}

// -----

func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<4x1x1xf32>) -> tensor<1x8x4xf32> {
  // expected-error @below {{pixels is 9, but must be in 1..=8}}
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) groups 4
       schedule channelwise<pixels = 9>
       : (tensor<1x8x4xf32>, tensor<4x1x1xf32>) -> tensor<1x8x4xf32>
  return %0 : tensor<1x8x4xf32>
}
