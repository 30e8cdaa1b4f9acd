// Where no layer reads another, blocks can share a tile by its slabs.

// DEFINE: %{tile} = convoy compile - --backend nvptx --target sm_90a --emit tile
// RUN: %{tile} < %s | FileCheck %s
// RUN: convoy run %s --backend sim --check
// RUN: sed 's/split_n = [2],/split_n = 3,/' %s | not %{tile} 2>&1 | FileCheck %s --check-prefix=UNEVEN
// RUN: sed 's/split_n = [2],/split_n = 0,/' %s | not %{tile} 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: sed 's/split_n = [2],/& resident_filters = 1,/' %s | not %{tile} 2>&1 | FileCheck %s --check-prefix=RESIDENT

// Three tiles of four slabs.
// CHECK: tile.kernel chain blocks 6
// UNEVEN: split_n is 3, but must divide a layer's 4 slabs
// NONE: split_n is 0, but must divide a layer's 4 slabs
// RESIDENT: split_n takes no resident filters

!narrow = tensor<1x150x16xf16>
!wide = tensor<1x150x128xf16>
!up = tensor<128x1x16xf16>

func.func @main(%x: !narrow, %u: !up, %input: !narrow, %v: !up) -> !wide {
  %y = conv.fusion (%a = %x : !narrow, %b = %u : !up, %c = %input : !narrow, %d = %v : !up) -> (!wide)
       schedule chain<split_n = 2, tile_m = 64, tile_n = 32> {
    %0 = conv.forward %a, %b layout(nwc, ksc -> nwc) : (!narrow, !up) -> !wide
    %1 = conv.forward %c, %d layout(nwc, ksc -> nwc) : (!narrow, !up) -> !wide epilogue(%sum: f16, %other = %0 : !wide) {
      %both = arith.addf %sum, %other : f16
      conv.yield %both : f16
    }
    conv.yield %1 : !wide
  }
  return %y : !wide
}
