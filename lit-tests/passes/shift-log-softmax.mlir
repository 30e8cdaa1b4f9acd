// RUN: conv-opt %s --cudnn-shift-log-softmax | FileCheck %s
// RUN: convoy compile %s --backend cudnn --target sm_90a --emit mlir | FileCheck %s --check-prefix=EXEC

// CHECK-LABEL: @main
// CHECK-NEXT: %[[MAX:.*]] = conv.reduce max %arg0 dims [1]
// CHECK-NEXT: %[[SHIFTED:.*]] = conv.map -> tensor<2x5x3xf32> (%{{.*}} = %arg0 {{.*}} = %[[MAX]] dims [0, 2]
// CHECK: %[[WIDE:.*]] = cudnn.log_softmax %[[SHIFTED]] dim 1 : tensor<2x5x3xf32>
// CHECK-NEXT: conv.convert %[[WIDE]] : tensor<2x5x3xf32> -> tensor<2x5x3xf16>
// CHECK-NEXT: cudnn.softmax %arg0 dim 1
// CHECK-NEXT: conv.log_softmax %arg0 dim 0

// A call that was written by hand and one in a candidate are both shifted.
// EXEC: cudnn.log_softmax %{{.*}} dim 1 : tensor<2x5x3xf32>
// EXEC: cudnn.softmax %{{.*}} dim 1 : tensor<2x5x3xf16>
// EXEC: candidate "cudnn"
// EXEC: cudnn.log_softmax %{{.*}} dim 0 : tensor<2x5x3xf32>
// EXEC: candidate "generated"
!x = tensor<2x5x3xf16>
func.func @main(%x: !x) -> (!x, !x, !x) {
  %0 = cudnn.log_softmax %x dim 1 : !x
  %1 = cudnn.softmax %x dim 1 : !x
  %2 = conv.log_softmax %x dim 0 : !x
  return %0, %1, %2 : !x, !x, !x
}
