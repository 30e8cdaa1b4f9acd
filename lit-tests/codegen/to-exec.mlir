// RUN: conv-opt %s --split-input-file --convert-conv-to-exec=target=host | FileCheck %s

// CHECK-LABEL: func.func @argument(
// CHECK-NEXT: exec.copy %arg0, %arg1
// CHECK-NEXT: return
func.func @argument(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @constant(
// CHECK-NEXT: %[[C:.*]] = exec.constant dense<[1, 2]>
// CHECK-NEXT: exec.copy %[[C]], %arg0
// CHECK-NEXT: return
func.func @constant() -> tensor<2xi32> {
  %0 = arith.constant dense<[1, 2]> : tensor<2xi32>
  return %0 : tensor<2xi32>
}

// -----

// The first is written in place, and the second is a copy of it.
// CHECK-LABEL: func.func @returned_twice(
// CHECK-NEXT: exec.launch @{{.*}}(%arg0, %arg1)
// CHECK-NEXT: exec.copy %arg1, %arg2
// CHECK-NEXT: return
func.func @returned_twice(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = arith.negf %x : tensor<4xf32>
  return %0, %0 : tensor<4xf32>, tensor<4xf32>
}

// -----

// A kernel writes through a view of the result.
// CHECK-LABEL: func.func @view(
// CHECK-NEXT: %[[V:.*]] = exec.view %arg1 : memref<6xf32> -> memref<2x3xf32>
// CHECK-NEXT: exec.launch @{{.*}}(%arg0, %[[V]])
// CHECK-NEXT: exec.copy %[[V]], %arg2
// CHECK-NEXT: return
func.func @view(%x: tensor<2x3xf32>) -> (tensor<6xf32>, tensor<2x3xf32>) {
  %0 = arith.negf %x : tensor<2x3xf32>
  %1 = conv.reshape %0 : tensor<2x3xf32> -> tensor<6xf32>
  return %1, %0 : tensor<6xf32>, tensor<2x3xf32>
}

// -----

// CHECK-LABEL: func.func @empty(
// CHECK-NEXT: return
func.func @empty(%x: tensor<0x3xf32>) -> tensor<0x3xf32> {
  %0 = arith.negf %x : tensor<0x3xf32>
  return %0 : tensor<0x3xf32>
}

// -----

// CHECK-LABEL: func.func @equal_kernels(
// CHECK-NEXT: %[[B:.*]] = exec.buffer : memref<4xf32>
// CHECK-NEXT: exec.launch @[[MAP:map_[0-9a-f]+]](%arg0, %[[B]])
// CHECK-NEXT: exec.launch @[[MAP]](%[[B]], %arg1)
// CHECK: module @[[MAP]]
// CHECK-NOT: module @
func.func @equal_kernels(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.negf %x : tensor<4xf32>
  %1 = arith.negf %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// The smaller is stored, and the larger is filled by a kernel.
// CHECK-LABEL: func.func @splats(
// CHECK-NEXT: %[[STORED:.*]] = exec.constant {{.*}} memref<65536xf32>
// CHECK-NEXT: %[[ONE:.*]] = exec.constant {{.*}} memref<f32>
// CHECK-NEXT: exec.launch @{{.*}}(%[[ONE]], %arg1)
// CHECK-NEXT: exec.copy %[[STORED]], %arg0
func.func @splats() -> (tensor<65536xf32>, tensor<65537xf32>) {
  %0 = arith.constant dense<1.0> : tensor<65536xf32>
  %1 = arith.constant dense<1.0> : tensor<65537xf32>
  return %0, %1 : tensor<65536xf32>, tensor<65537xf32>
}

// -----

// A transpose that moves no element is a view, and one of a constant is done at once.
// CHECK-LABEL: func.func @transposes(
// CHECK-DAG: exec.view %arg0 : memref<1x3xi8> -> memref<3x1xi8>
// CHECK-DAG: exec.constant dense<{{\[}}[1, 3], [2, 4]]>
// CHECK-NOT: exec.launch
func.func @transposes(%x: tensor<1x3xi8>) -> (tensor<3x1xi8>, tensor<2x2xi8>) {
  %0 = conv.transpose %x dims [1, 0] : tensor<1x3xi8> -> tensor<3x1xi8>
  %1 = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %2 = conv.transpose %1 dims [1, 0] : tensor<2x2xi8> -> tensor<2x2xi8>
  return %0, %2 : tensor<3x1xi8>, tensor<2x2xi8>
}
