// RUN: conv-opt %s --conv-group-chains=target=sm_90a 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WHY < %t
// RUN: conv-opt %s --conv-group-chains='target=sm_90a always' 2> %t | FileCheck %s --check-prefix=ALWAYS

!narrow = tensor<64x56x56x64xf16>
!wide = tensor<64x56x56x256xf16>
!up = tensor<256x1x1x64xf16>
!down = tensor<64x1x1x256xf16>

// A result that is needed elsewhere is still stored.
// CHECK-LABEL: @seam
// CHECK: :2 = conv.fusion
// WHY: remark: as a chain: about {{.*}} µs in one kernel, and {{.*}} µs in 2
func.func @seam(%x: !narrow, %u: !up, %w: !down) -> (!wide, !narrow) {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) : (!narrow, !up) -> !wide
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) : (!wide, !down) -> !narrow
  return %0, %1 : !wide, !narrow
}

// CHECK-LABEL: @shortcut
// CHECK: conv.fusion
// CHECK-COUNT-3: conv.forward
// CHECK-NEXT: conv.yield
// WHY: remark: as a chain: about {{.*}} µs in 3
func.func @shortcut(%x: !narrow, %u: !up, %input: !narrow, %v: !up, %w: !down) -> !narrow {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) : (!narrow, !up) -> !wide
  %1 = conv.forward %input, %v layout(nhwc, krsc -> nhwc) : (!narrow, !up) -> !wide epilogue(%sum: f16, %other = %0 : !wide) {
    %both = arith.addf %sum, %other : f16
    conv.yield %both : f16
  }
  %2 = conv.forward %1, %w layout(nhwc, krsc -> nhwc) : (!wide, !down) -> !narrow
  return %2 : !narrow
}

// CHECK-LABEL: @residual_needed_elsewhere
// CHECK-NOT: conv.fusion
// WHY: remark: not chained with the 256-filter convolution whose epilogue reads its result: {{.*}} only if nothing else needs it
func.func @residual_needed_elsewhere(%x: !narrow, %u: !up, %input: !narrow, %v: !up) -> (!wide, !wide) {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) : (!narrow, !up) -> !wide
  %1 = conv.forward %input, %v layout(nhwc, krsc -> nhwc) : (!narrow, !up) -> !wide epilogue(%sum: f16, %other = %0 : !wide) {
    %both = arith.addf %sum, %other : f16
    conv.yield %both : f16
  }
  return %0, %1 : !wide, !wide
}

// CHECK-LABEL: @siblings
// CHECK: :2 = conv.fusion
// WHY: remark: as a chain
func.func @siblings(%x: !wide, %v: !down, %w: !down) -> (!narrow, !narrow) {
  %0 = conv.forward %x, %v layout(nhwc, krsc -> nhwc) : (!wide, !down) -> !narrow
  %1 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) : (!wide, !down) -> !narrow
  return %0, %1 : !narrow, !narrow
}

// CHECK-LABEL: @strided
// CHECK-NOT: conv.fusion
// WHY: remark: not chained with the 64-filter convolution of its result: {{.*}} without stride or padding
func.func @strided(%x: !narrow, %u: !up, %w: !down) -> tensor<64x28x28x64xf16> {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) : (!narrow, !up) -> !wide
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) stride [2, 2] : (!wide, !down) -> tensor<64x28x28x64xf16>
  return %1 : tensor<64x28x28x64xf16>
}

// CHECK-LABEL: @scheduled
// CHECK-NOT: conv.fusion
func.func @scheduled(%x: !narrow, %u: !up, %w: !down) -> !narrow {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) schedule plain : (!narrow, !up) -> !wide
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) : (!wide, !down) -> !narrow
  return %1 : !narrow
}

// A small map has few tiles, and each would stream all of both filters.
// CHECK-LABEL: @small
// CHECK-NOT: conv.fusion
// ALWAYS-LABEL: @small
// ALWAYS-NEXT: conv.fusion
// WHY: remark: not chained with the 256-filter convolution of its result: about {{.*}} µs in one kernel
func.func @small(%x: tensor<4x14x14x256xf16>, %u: tensor<1024x1x1x256xf16>, %w: tensor<256x1x1x1024xf16>) -> tensor<4x14x14x256xf16> {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) : (tensor<4x14x14x256xf16>, tensor<1024x1x1x256xf16>) -> tensor<4x14x14x1024xf16>
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) : (tensor<4x14x14x1024xf16>, tensor<256x1x1x1024xf16>) -> tensor<4x14x14x256xf16>
  return %1 : tensor<4x14x14x256xf16>
}

// CHECK-LABEL: @inverted
// CHECK: conv.fusion
// CHECK-COUNT-3: conv.forward
// CHECK-NEXT: conv.yield
// WHY: remark: as a chain: about {{.*}} µs in 3
func.func @inverted(%x: tensor<64x112x112x16xf16>, %u: tensor<96x1x1x16xf16>, %v: tensor<96x3x3x1xf16>, %w: tensor<24x1x1x96xf16>)
    -> tensor<64x56x56x24xf16> {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) : (tensor<64x112x112x16xf16>, tensor<96x1x1x16xf16>) -> tensor<64x112x112x96xf16>
  %1 = conv.forward %0, %v layout(nhwc, krsc -> nhwc) stride [2, 2] pad [[1, 1], [1, 1]] groups 96
       : (tensor<64x112x112x96xf16>, tensor<96x3x3x1xf16>) -> tensor<64x56x56x96xf16>
  %2 = conv.forward %1, %w layout(nhwc, krsc -> nhwc) : (tensor<64x56x56x96xf16>, tensor<24x1x1x96xf16>) -> tensor<64x56x56x24xf16>
  return %2 : tensor<64x56x56x24xf16>
}

// CHECK-LABEL: @dilated
// CHECK-NOT: conv.fusion
// WHY: remark: not chained with the depthwise convolution of its result: inverted takes no dilation
func.func @dilated(%x: !narrow, %u: !up, %v: tensor<256x3x3x1xf16>) -> !wide {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) : (!narrow, !up) -> !wide
  %1 = conv.forward %0, %v layout(nhwc, krsc -> nhwc) pad [[2, 2], [2, 2]] dilation [2, 2] groups 256 : (!wide, tensor<256x3x3x1xf16>) -> !wide
  return %1 : !wide
}

// CHECK-LABEL: @stem
// CHECK: conv.fusion
// CHECK-NEXT: conv.forward
// CHECK-NEXT: conv.pool
// WHY: remark: as a chain
func.func @stem(%x: tensor<64x224x224x3xf16>, %w: tensor<64x7x7x3xf16>) -> !narrow {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) stride [2, 2] pad [[3, 3], [3, 3]]
       : (tensor<64x224x224x3xf16>, tensor<64x7x7x3xf16>) -> tensor<64x112x112x64xf16>
  %1 = conv.pool max %0 window [1, 3, 3, 1] stride [1, 2, 2, 1] pad [[0, 0], [1, 1], [1, 1], [0, 0]] : tensor<64x112x112x64xf16> -> !narrow
  return %1 : !narrow
}

// CHECK-LABEL: @stem_needed_elsewhere
// CHECK-NOT: conv.fusion
// WHY: remark: not chained with the pool of its result: pooled takes no result between its layers that is needed elsewhere
func.func @stem_needed_elsewhere(%x: tensor<64x224x224x3xf16>, %w: tensor<64x7x7x3xf16>) -> (tensor<64x112x112x64xf16>, !narrow) {
  %0 = conv.forward %x, %w layout(nhwc, krsc -> nhwc) stride [2, 2] pad [[3, 3], [3, 3]]
       : (tensor<64x224x224x3xf16>, tensor<64x7x7x3xf16>) -> tensor<64x112x112x64xf16>
  %1 = conv.pool max %0 window [1, 3, 3, 1] stride [1, 2, 2, 1] pad [[0, 0], [1, 1], [1, 1], [0, 0]] : tensor<64x112x112x64xf16> -> !narrow
  return %0, %1 : tensor<64x112x112x64xf16>, !narrow
}

// The estimate favours one launch, but that is not enough.
// CHECK-LABEL: @few_pixels
// CHECK-NOT: conv.fusion
// ALWAYS-LABEL: @few_pixels
// ALWAYS-NEXT: conv.fusion
// WHY: remark: not chained {{.*}} but no chain of this form and size is known to gain
func.func @few_pixels(%x: tensor<2x56x56x64xf16>, %u: !up, %w: !down) -> tensor<2x56x56x64xf16> {
  %0 = conv.forward %x, %u layout(nhwc, krsc -> nhwc) : (tensor<2x56x56x64xf16>, !up) -> tensor<2x56x56x256xf16>
  %1 = conv.forward %0, %w layout(nhwc, krsc -> nhwc) : (tensor<2x56x56x256xf16>, !down) -> tensor<2x56x56x64xf16>
  return %1 : tensor<2x56x56x64xf16>
}
