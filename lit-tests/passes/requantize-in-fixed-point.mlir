// RUN: conv-opt %s --conv-fuse-epilogue --conv-fuse-elementwise --conv-requantize-in-fixed-point | FileCheck %s

// The convolution's own rounding stays in floats, and the addition of two bytes after it does not.
// CHECK-LABEL: @residual
// CHECK: arith.mulf
// CHECK-NEXT: conv.convert {{.*}} round(even) : f32 -> i8
// CHECK-NOT: f32
// CHECK-COUNT-2: arith.muli
// CHECK-NOT: f32
// CHECK: arith.shrsi
// CHECK-NEXT: conv.convert {{.*}} overflow(saturate) : i32 -> i8
// CHECK-NEXT: conv.yield
!bytes = tensor<1x4x8xi8>
!reals = tensor<1x4x8xf32>
func.func @residual(%x: !bytes, %w: tensor<8x1x8xi8>) -> !bytes {
  %own = arith.constant dense<0.00217> : !reals
  %left = arith.constant dense<1.2990379> : !reals
  %right = arith.constant dense<0.7310586> : !reals
  %0 = conv.forward %x, %w layout(nwc, ksc -> nwc) : (!bytes, tensor<8x1x8xi8>) -> tensor<1x4x8xi32>
  %1 = conv.convert %0 : tensor<1x4x8xi32> -> !reals
  %2 = arith.mulf %1, %own : !reals
  %3 = conv.convert %2 round(even) : !reals -> !bytes
  %4 = conv.convert %3 : !bytes -> !reals
  %5 = arith.mulf %4, %left : !reals
  %6 = conv.convert %x : !bytes -> !reals
  %7 = arith.mulf %6, %right : !reals
  %8 = arith.addf %5, %7 : !reals
  %9 = conv.convert %8 round(even) : !reals -> !bytes
  return %9 : !bytes
}

// Every odd byte is a tie, and these go up and down in turns, which no shift does.
// CHECK-LABEL: @ties
// CHECK-NOT: arith.shrsi
func.func @ties(%x: !bytes) -> !bytes {
  %half = arith.constant dense<0.5> : !reals
  %0 = conv.convert %x : !bytes -> !reals
  %1 = arith.mulf %0, %half : !reals
  %2 = conv.convert %1 round(even) : !reals -> !bytes
  return %2 : !bytes
}

// CHECK-LABEL: @product
// CHECK-NOT: arith.shrsi
func.func @product(%x: !bytes, %y: !bytes) -> !bytes {
  %0 = conv.convert %x : !bytes -> !reals
  %1 = conv.convert %y : !bytes -> !reals
  %2 = arith.mulf %0, %1 : !reals
  %3 = conv.convert %2 round(even) : !reals -> !bytes
  return %3 : !bytes
}

// CHECK-LABEL: @unknown_scale
// CHECK-NOT: arith.shrsi
func.func @unknown_scale(%x: !bytes, %scale: !reals) -> !bytes {
  %0 = conv.convert %x : !bytes -> !reals
  %1 = arith.mulf %0, %scale : !reals
  %2 = conv.convert %1 round(even) : !reals -> !bytes
  return %2 : !bytes
}

// CHECK-LABEL: @division_by_zero
// CHECK-NOT: arith.shrsi
func.func @division_by_zero(%x: !bytes) -> !bytes {
  %zero = arith.constant dense<0.0> : !reals
  %0 = conv.convert %x : !bytes -> !reals
  %1 = arith.divf %0, %zero : !reals
  %2 = conv.convert %1 round(even) : !reals -> !bytes
  return %2 : !bytes
}
