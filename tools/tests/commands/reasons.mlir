// A program for each reason that `convoy explain` can give.
!t = tensor<2x8x8xf32>
!w = tensor<8x1x8xf32>
!bytes = tensor<2x8x8xi8>
!taps = tensor<8x1x8xi8>
!sums = tensor<2x8x8xi32>

// ----- used_elsewhere
func.func @main(%x: !t, %w: !w) -> (!t, !t) {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = math.exp %0 : !t
  return %0, %1 : !t, !t
}

// ----- moved
func.func @main(%x: !t, %w: !w) -> tensor<128xf32> {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = conv.reshape %0 : !t -> tensor<128xf32>
  %2 = math.exp %1 : tensor<128xf32>
  return %2 : tensor<128xf32>
}

// ----- wraps
func.func @main(%x: !bytes, %w: !taps) -> !bytes {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!bytes, !taps) -> !sums
  %1 = conv.clamp %0 [-128, 128] : !sums
  %2 = conv.convert %1 overflow(wrap) : !sums -> !bytes
  return %2 : !bytes
}

// ----- narrower_clamp
func.func @main(%x: !bytes, %w: !taps) -> !bytes {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!bytes, !taps) -> !sums
  %1 = conv.convert %0 : !sums -> !t
  %2 = conv.clamp %1 [-127.0, 127.0] : !t
  %3 = conv.convert %2 round(even) : !t -> !bytes
  return %3 : !bytes
}

// ----- pad_value
func.func @main(%few: tensor<2x7x8xf32>, %w: !w) -> !t {
  %x = conv.pad %few low [0, 1, 0] high [0, 0, 0] value 1.0 : tensor<2x7x8xf32> -> !t
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  return %0 : !t
}

// ----- pad_outside_window
func.func @main(%few: tensor<2x8x7xf32>, %w: !w) -> !t {
  %x = conv.pad %few low [0, 0, 0] high [0, 0, 1] : tensor<2x8x7xf32> -> !t
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  return %0 : !t
}

// ----- crop_then_pad
func.func @main(%x: !t, %w: !w) -> !t {
  %0 = conv.pad %x low [0, -1, 0] high [0, 0, 0] : !t -> tensor<2x7x8xf32>
  %1 = conv.forward %0, %w layout(nwc, ksc -> nwc) pad [[1, 0]] : (tensor<2x7x8xf32>, !w) -> !t
  return %1 : !t
}

// ----- one_operand_narrow
func.func @main(%half: tensor<2x8x8xf16>) -> !t {
  %w = arith.constant dense<0.1> : !w
  %x = conv.convert %half : tensor<2x8x8xf16> -> !t
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  return %0 : !t
}

// ----- sums_may_overflow
!long = tensor<1x1x131072xf32>
func.func @main(%x: tensor<1x1x131072xi8>) -> tensor<1x1x1xf32> {
  %0 = conv.convert %x : tensor<1x1x131072xi8> -> !long
  %1 = conv.forward %0, %0 layout(nwc, ksc -> nwc) : (!long, !long) -> tensor<1x1x1xf32>
  return %1 : tensor<1x1x1xf32>
}

// ----- strided_gradient
func.func @main(%x: !t, %w: !w) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) stride [2] input_dilation [2] : (!t, !w) -> !t
  return %0 : !t
}

// ----- out_of_range --precision f16
func.func @main(%x: !t) -> !t {
  %w = arith.constant dense<1.0e6> : !w
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  return %0 : !t
}

// ----- cudnn_lacks_the_op
func.func @main(%x: !t, %w: !w) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!t, !w) -> !t
  %1 = math.tanh %0 : !t
  return %1 : !t
}

// ----- cudnn_rounds_otherwise
func.func @main(%x: !bytes, %w: !taps) -> !bytes {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!bytes, !taps) -> !sums
  %1 = conv.convert %0 : !sums -> !t
  %2 = conv.convert %1 round(zero) : !t -> !bytes
  return %2 : !bytes
}

// ----- cudnn_depthwise
func.func @main(%x: !t, %w: tensor<8x1x1xf32>) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) groups 8 : (!t, tensor<8x1x1xf32>) -> !t
  %1 = conv.clamp %0 [0.0, inf] : !t
  return %1 : !t
}

// ----- cudnn_has_no_i32
func.func @main(%x: !bytes, %w: !taps) -> !sums {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!bytes, !taps) -> !sums
  return %0 : !sums
}

// ----- cudnn_lacks_the_type
func.func @main(%x: !sums) -> tensor<2x1x2xi32> {
  %0 = conv.forward %x, %x layout(nwc, ksc -> nwc) : (!sums, !sums) -> tensor<2x1x2xi32>
  return %0 : tensor<2x1x2xi32>
}

// ----- cudnn_has_no_i8_gradient
func.func @main(%x: !bytes, %w: !taps) -> !t {
  %0 = conv.backward_input %x, %w layout(nwc, ksc -> nwc) : (!bytes, !taps) -> !sums
  %1 = conv.convert %0 : !sums -> !t
  return %1 : !t
}

// ----- cudnn_too_large
!huge = tensor<268435456x1x8xf32>
func.func @main(%x: !huge, %w: !w) -> !huge {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!huge, !w) -> !huge
  return %0 : !huge
}

// ----- cudnn_would_pad_too_much
func.func @main(%x: !t, %w: !w) -> !t {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) stride [1000] input_dilation [1000] : (!t, !w) -> !t
  return %0 : !t
}

// ----- channels_would_grow --backend cudnn
!x = tensor<2x8x9xf16>
func.func @main(%x: !x, %w: tensor<9x1x9xf16>) -> !x {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!x, tensor<9x1x9xf16>) -> !x
  return %0 : !x
}

// ----- padded_anew --backend cudnn
!x = tensor<2x8x30xf16>
!f = tensor<30x1x30xf16>
func.func @main(%x: !x, %w: !f) -> !x {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!x, !f) -> !x
  %1 = math.log %0 : !x
  %2 = conv.forward %1, %w layout(nwc, ksc -> nwc) : (!x, !f) -> !x
  return %2 : !x
}

// ----- scheduled --backend cudnn
!x = tensor<2x8x30xf16>
!f = tensor<30x1x30xf16>
func.func @main(%x: !x, %w: !f) -> !x {
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) schedule plain<parts = 1> : (!x, !f) -> !x
  return %0 : !x
}
