// A tile leaves out the taps that meet only padding in all its windows.
// RUN: convoy compile %s --backend nvptx --emit tile | FileCheck %s
// RUN: convoy run %s --backend sim --check 2>&1 | FileCheck %s --check-prefix=RIGHT
// RIGHT-COUNT-3: elements match

!video = tensor<2x4x8x15x32xf16>
!image = tensor<1x32x64x32xf16>
func.func @main(%video: !video, %v: tensor<32x3x3x3x32xf16>, %image: !image, %w: tensor<32x3x3x32xf16>) -> (!video, !video, !image) {
  // The first frame needs one of three taps, and the second two.
  // CHECK: tile.kernel
  // CHECK: %first_tap = tile.index {{.*}} [2, 1, 1, 0, 0, 0, 0, 0]
  // CHECK: tile.for %outer = %first_tap to 3
  // CHECK: %taps = tile.index {{.*}} [1, 2, 2, 3, 3, 3, 3, 3]
  %0 = conv.forward %video, %v layout(ndhwc, ktrsc -> ndhwc) pad [[2, 0], [1, 1], [1, 1]]
       schedule hopper<tile_m = 64, tile_n = 32, ping_pong = 2, halo = 1> : (!video, tensor<32x3x3x3x32xf16>) -> !video

  // A resident filter is loaded with a block's first tile, which must have every tap.
  // CHECK: tile.kernel
  // CHECK-NOT: %taps
  %1 = conv.forward %video, %v layout(ndhwc, ktrsc -> ndhwc) pad [[2, 0], [1, 1], [1, 1]]
       schedule hopper<tile_m = 64, tile_n = 32, resident_filter = true, halo = 1> : (!video, tensor<32x3x3x3x32xf16>) -> !video

  // Ordinary padding saves too little.
  // CHECK: tile.kernel
  // CHECK-NOT: %taps
  %2 = conv.forward %image, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]]
       schedule hopper<tile_m = 64, tile_n = 32> : (!image, tensor<32x3x3x32xf16>) -> !image
  return %0, %1, %2 : !video, !video, !image
}
