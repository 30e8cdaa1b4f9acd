// RUN: conv-opt %s --conv-simplify --verify-diagnostics | FileCheck %s
// RUN: grep -v expected- %s | conv-opt --conv-simplify=exact=true 2>&1 | FileCheck %s --check-prefix=EXACT --implicit-check-not=conv.backward_input

// EXACT: not read as an input gradient: that changes the order of its sums, and 'exact' is set

!x = tensor<2x8x4xf32>
!w = tensor<3x4x6xf32>
!y = tensor<2x4x6xf32>

// CHECK-LABEL: @gradients
// CHECK-NEXT: conv.backward_input %arg2, %arg1 layout(nwc, sck -> nwc) stride [2] pad {{\[\[}}0, 1]] :
// CHECK-NEXT: conv.backward_filter %arg0, %arg2 layout(nwc, sck -> nwc) stride [2] pad {{\[\[}}0, 1]] :
func.func @gradients(%x: !x, %w: !w, %dy: !y) -> (!x, !w) {
  %0 = conv.reverse %w dims [0] : !w
  %1 = conv.forward %dy, %0 layout(nwc, skc -> nwc) pad [[2, 1]] input_dilation [2] : (!y, !w) -> !x
  %2 = conv.forward %x, %dy layout(cwn, csk -> wnc) pad [[0, 1]] dilation [2] : (!x, !y) -> !w
  return %1, %2 : !x, !w
}

// CHECK-LABEL: @transposed
// CHECK-NEXT: %[[W:.*]] = conv.reverse %arg0 dims [0]
// CHECK-NEXT: conv.backward_input %arg1, %[[W]]
func.func @transposed(%w: !w, %y: !y) -> !x {
  %0 = conv.forward %y, %w layout(nwc, skc -> nwc) pad [[2, 1]] input_dilation [2] : (!y, !w) -> !x
  return %0 : !x
}

// The second has its batch innermost, but a small filter. The third has a schedule.
// CHECK-LABEL: @not_gradients
// CHECK-COUNT-3: conv.forward
func.func @not_gradients(%x: !x, %w: !w, %y: !y, %small: tensor<2x3x6xf32>) -> (tensor<2x3x4xf32>, tensor<6x6x4xf32>, !x) {
  // expected-remark @+1 {{not read as an input gradient: it has a stride as well as a dilated input}}
  %0 = conv.forward %y, %w layout(nwc, skc -> nwc) stride [2] input_dilation [2] : (!y, !w) -> tensor<2x3x4xf32>
  %1 = conv.forward %x, %small layout(cwn, csk -> cwn) : (!x, tensor<2x3x6xf32>) -> tensor<6x6x4xf32>
  %2 = conv.forward %y, %w layout(nwc, skc -> nwc) pad [[2, 1]] input_dilation [2] schedule mine : (!y, !w) -> !x
  return %0, %1, %2 : tensor<2x3x4xf32>, tensor<6x6x4xf32>, !x
}

// CHECK-LABEL: @pad
// CHECK-NEXT: conv.forward %arg0, %arg1 layout(nwc, sck -> nwc) pad {{\[\[}}2, -4]] :
func.func @pad(%x: !x, %w: !w) -> !y {
  %0 = conv.pad %x low [0, 1, 0] high [0, -4, 0] : !x -> tensor<2x5x4xf32>
  %1 = conv.forward %0, %w layout(nwc, sck -> nwc) pad [[1, 0]] : (tensor<2x5x4xf32>, !w) -> !y
  return %1 : !y
}

// CHECK-LABEL: @pads_that_stay
// CHECK-COUNT-3: conv.pad
func.func @pads_that_stay(%x: !x, %few: tensor<2x6x3xf32>, %w: !w) -> (!y, !y, !y) {
  %0 = conv.pad %x low [0, -3, 0] high [0, 0, 0] : !x -> tensor<2x5x4xf32>
  // expected-remark @+1 {{crops elements that the window's padding would bring back}}
  %1 = conv.forward %0, %w layout(nwc, sck -> nwc) pad [[1, 0]] : (tensor<2x5x4xf32>, !w) -> !y
  %2 = conv.pad %x low [0, 1, 0] high [0, 0, 0] value 1.0 : !x -> tensor<2x9x4xf32>
  // expected-remark @+1 {{adds 1.0, but a window's padding is zero}}
  %3 = conv.forward %2, %w layout(nwc, sck -> nwc) stride [2] : (tensor<2x9x4xf32>, !w) -> !y
  %4 = conv.pad %few low [0, 0, 0] high [0, 0, 1] : tensor<2x6x3xf32> -> tensor<2x6x4xf32>
  // expected-remark @+1 {{changes the batch or the channels, which have no window}}
  %5 = conv.forward %4, %w layout(nwc, sck -> nwc) : (tensor<2x6x4xf32>, !w) -> !y
  return %1, %3, %5 : !y, !y, !y
}

// f16 holds 0.5, but not 0.1.
// CHECK-LABEL: @widened
// CHECK: conv.forward %arg0, {{.*}} : (tensor<2x6x4xf16>, tensor<3x4x6xf16>) -> tensor<2x4x6xf32>
// CHECK: conv.forward {{.*}} : (tensor<2x6x4xf32>, tensor<3x4x6xf32>)
func.func @widened(%x: tensor<2x6x4xf16>) -> (!y, !y) {
  %half = arith.constant dense<0.5> : !w
  %tenth = arith.constant dense<0.1> : !w
  %0 = conv.convert %x : tensor<2x6x4xf16> -> tensor<2x6x4xf32>
  %1 = conv.forward %0, %half layout(nwc, sck -> nwc) : (tensor<2x6x4xf32>, !w) -> !y
  // expected-remark @+1 {{not narrowed: one operand is widened from f16, but the other may not fit it}}
  %2 = conv.forward %0, %tenth layout(nwc, sck -> nwc) : (tensor<2x6x4xf32>, !w) -> !y
  return %1, %2 : !y, !y
}

!one = tensor<1x1x1xf32>
!at = tensor<1x1x131071xf32>
!over = tensor<1x1x131072xf32>

// CHECK-LABEL: @long_sums
// CHECK: conv.forward %arg0, %arg0 {{.*}} -> tensor<1x1x1xi32>
// CHECK: conv.forward {{.*}} -> tensor<1x1x1xf32>
func.func @long_sums(%at: tensor<1x1x131071xi8>, %over: tensor<1x1x131072xi8>) -> (!one, !one) {
  %0 = conv.convert %at : tensor<1x1x131071xi8> -> !at
  %1 = conv.forward %0, %0 layout(nwc, ksc -> nwc) : (!at, !at) -> !one
  %2 = conv.convert %over : tensor<1x1x131072xi8> -> !over
  // expected-remark @+1 {{not narrowed: a sum of 131072 products of i8 may overflow i32}}
  %3 = conv.forward %2, %2 layout(nwc, ksc -> nwc) : (!over, !over) -> !one
  return %1, %3 : !one, !one
}
