module attributes {exec.target = "host"} {
  func.func @main(%arg0: memref<1x3x3x8xf16> {conv.name = "input"}, %arg1: memref<1x2x2x8xf16> {conv.name = "output", exec.result}) {
    %0 = exec.constant dense<[-6.000000e+02, -4.000000e+02, -2.000000e+02, 0.000000e+00, 1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00]> : tensor<8xf16> -> memref<8xf16>
    %1 = exec.buffer at 0 : memref<1x3x3x8xf32>
    exec.launch @map_41d1dcee6639(%arg0, %1) dispatch {host = {scratch_bytes = 0, tasks = 1}} : memref<1x3x3x8xf16>, memref<1x3x3x8xf32>
    %2 = exec.constant dense<2.000000e+00> : tensor<1x32x8xf32> -> memref<1x32x8xf32>
    exec.launch @blocked_4d4d6ade46e3(%1, %2, %0, %arg1) dispatch {host = {scratch_bytes = 128, tasks = 1}} : memref<1x3x3x8xf32>, memref<1x32x8xf32>, memref<8xf16>, memref<1x2x2x8xf16>
    return
  }
  module @map_41d1dcee6639 {
    llvm.func @map_41d1dcee6639(%arg0: !llvm.ptr, %arg1: i64, %arg2: !llvm.ptr {llvm.noalias}) {
      %c1_i32 = arith.constant 1 : i32
      %c0_i64 = arith.constant 0 : i64
      %0 = llvm.getelementptr %arg0[%c0_i64] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %1 = llvm.load %0 : !llvm.ptr -> !llvm.ptr
      %c1_i64 = arith.constant 1 : i64
      %2 = llvm.getelementptr %arg0[%c1_i64] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %3 = llvm.load %2 : !llvm.ptr -> !llvm.ptr
      %c1_i64_0 = arith.constant 1 : i64
      %4 = arith.remui %arg1, %c1_i64_0 : i64
      %c1_i64_1 = arith.constant 1 : i64
      %5 = arith.divui %arg1, %c1_i64_1 : i64
      %c0_i64_2 = arith.constant 0 : i64
      %c455_i64 = arith.constant 455 : i64
      %6 = arith.addi %c0_i64_2, %c455_i64 : i64
      %c1_i64_3 = arith.constant 1 : i64
      %7 = arith.minsi %6, %c1_i64_3 : i64
      %c0_i64_4 = arith.constant 0 : i64
      %c9_i64 = arith.constant 9 : i64
      %8 = arith.addi %c0_i64_4, %c9_i64 : i64
      %c9_i64_5 = arith.constant 9 : i64
      %9 = arith.minsi %8, %c9_i64_5 : i64
      %c1_i64_6 = arith.constant 1 : i64
      scf.for %arg3 = %c0_i64_2 to %7 step %c1_i64_6  : i64 {
        %c1_i64_7 = arith.constant 1 : i64
        scf.for %arg4 = %c0_i64_4 to %9 step %c1_i64_7  : i64 {
          %c8_i64 = arith.constant 8 : i64
          %10 = arith.muli %arg4, %c8_i64 : i64
          %c1_i64_8 = arith.constant 1 : i64
          %11 = arith.muli %10, %c1_i64_8 : i64
          %c0_i64_9 = arith.constant 0 : i64
          %12 = llvm.getelementptr %1[%c0_i64_9] : (!llvm.ptr, i64) -> !llvm.ptr, f16
          %c0_i64_10 = arith.constant 0 : i64
          %13 = llvm.getelementptr %1[%c0_i64_10] : (!llvm.ptr, i64) -> !llvm.ptr, f16
          %14 = llvm.getelementptr %13[%11] : (!llvm.ptr, i64) -> !llvm.ptr, f16
          %c0_i64_11 = arith.constant 0 : i64
          %15 = llvm.getelementptr %14[%c0_i64_11] : (!llvm.ptr, i64) -> !llvm.ptr, f16
          %16 = llvm.load %15 {alignment = 2 : i64} : !llvm.ptr -> vector<8xf16>
          %17 = arith.extf %16 : vector<8xf16> to vector<8xf32>
          %c1_i64_12 = arith.constant 1 : i64
          %18 = arith.muli %10, %c1_i64_12 : i64
          %c0_i64_13 = arith.constant 0 : i64
          %19 = llvm.getelementptr %3[%c0_i64_13] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          %c0_i64_14 = arith.constant 0 : i64
          %20 = llvm.getelementptr %3[%c0_i64_14] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          %21 = llvm.getelementptr %20[%18] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          %c0_i64_15 = arith.constant 0 : i64
          %22 = llvm.getelementptr %21[%c0_i64_15] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          llvm.store %17, %22 {alignment = 4 : i64} : vector<8xf32>, !llvm.ptr
        }
      }
      llvm.return
    }
  }
  module @blocked_4d4d6ade46e3 {
    llvm.func @blocked_4d4d6ade46e3(%arg0: !llvm.ptr, %arg1: i64, %arg2: !llvm.ptr {llvm.noalias}) {
      %c1_i32 = arith.constant 1 : i32
      %0 = llvm.alloca %c1_i32 x i64 : (i32) -> !llvm.ptr
      %1 = llvm.alloca %c1_i32 x vector<4xf32> : (i32) -> !llvm.ptr
      %2 = llvm.alloca %c1_i32 x vector<4xf32> : (i32) -> !llvm.ptr
      %3 = llvm.alloca %c1_i32 x vector<4xf32> : (i32) -> !llvm.ptr
      %4 = llvm.alloca %c1_i32 x vector<4xf32> : (i32) -> !llvm.ptr
      %5 = llvm.alloca %c1_i32 x vector<4xf32> : (i32) -> !llvm.ptr
      %6 = llvm.alloca %c1_i32 x vector<4xf32> : (i32) -> !llvm.ptr
      %7 = llvm.alloca %c1_i32 x vector<4xf32> : (i32) -> !llvm.ptr
      %8 = llvm.alloca %c1_i32 x vector<4xf32> : (i32) -> !llvm.ptr
      %c0_i64 = arith.constant 0 : i64
      %9 = llvm.getelementptr %arg0[%c0_i64] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %10 = llvm.load %9 : !llvm.ptr -> !llvm.ptr
      %c1_i64 = arith.constant 1 : i64
      %11 = llvm.getelementptr %arg0[%c1_i64] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %12 = llvm.load %11 : !llvm.ptr -> !llvm.ptr
      %c2_i64 = arith.constant 2 : i64
      %13 = llvm.getelementptr %arg0[%c2_i64] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %14 = llvm.load %13 : !llvm.ptr -> !llvm.ptr
      %c3_i64 = arith.constant 3 : i64
      %15 = llvm.getelementptr %arg0[%c3_i64] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %16 = llvm.load %15 : !llvm.ptr -> !llvm.ptr
      %c1_i64_0 = arith.constant 1 : i64
      %17 = arith.remui %arg1, %c1_i64_0 : i64
      %c1_i64_1 = arith.constant 1 : i64
      %18 = arith.divui %arg1, %c1_i64_1 : i64
      %c0_i64_2 = arith.constant 0 : i64
      %19 = arith.addi %18, %c0_i64_2 : i64
      %c1_i64_3 = arith.constant 1 : i64
      %20 = arith.muli %19, %c1_i64_3 : i64
      %c1_i64_4 = arith.constant 1 : i64
      %21 = arith.divui %20, %c1_i64_4 : i64
      %c1_i64_5 = arith.constant 1 : i64
      %22 = arith.addi %18, %c1_i64_5 : i64
      %c1_i64_6 = arith.constant 1 : i64
      %23 = arith.muli %22, %c1_i64_6 : i64
      %c1_i64_7 = arith.constant 1 : i64
      %24 = arith.divui %23, %c1_i64_7 : i64
      %c0_i64_8 = arith.constant 0 : i64
      %25 = arith.addi %17, %c0_i64_8 : i64
      %c1_i64_9 = arith.constant 1 : i64
      %26 = arith.muli %25, %c1_i64_9 : i64
      %c1_i64_10 = arith.constant 1 : i64
      %27 = arith.divui %26, %c1_i64_10 : i64
      %c1_i64_11 = arith.constant 1 : i64
      %28 = arith.addi %17, %c1_i64_11 : i64
      %c1_i64_12 = arith.constant 1 : i64
      %29 = arith.muli %28, %c1_i64_12 : i64
      %c1_i64_13 = arith.constant 1 : i64
      %30 = arith.divui %29, %c1_i64_13 : i64
      %c1_i64_14 = arith.constant 1 : i64
      scf.for %arg3 = %27 to %30 step %c1_i64_14  : i64 {
        %c0_i64_15 = arith.constant 0 : i64
        %31 = arith.subi %18, %21 : i64
        %c4_i64 = arith.constant 4 : i64
        %32 = arith.muli %18, %c4_i64 : i64
        %c0_i64_16 = arith.constant 0 : i64
        %33 = arith.minsi %32, %c0_i64_16 : i64
        %c0_i64_17 = arith.constant 0 : i64
        %34 = arith.muli %31, %c0_i64_17 : i64
        %35 = llvm.getelementptr %arg2[%34] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %cst = arith.constant 0.000000e+00 : f32
        %36 = vector.broadcast %cst : f32 to vector<4xf32>
        llvm.store %36, %8 : vector<4xf32>, !llvm.ptr
        llvm.store %36, %7 : vector<4xf32>, !llvm.ptr
        llvm.store %36, %6 : vector<4xf32>, !llvm.ptr
        llvm.store %36, %5 : vector<4xf32>, !llvm.ptr
        llvm.store %36, %4 : vector<4xf32>, !llvm.ptr
        llvm.store %36, %3 : vector<4xf32>, !llvm.ptr
        llvm.store %36, %2 : vector<4xf32>, !llvm.ptr
        llvm.store %36, %1 : vector<4xf32>, !llvm.ptr
        %c1_i64_18 = arith.constant 1 : i64
        %37 = arith.divui %arg3, %c1_i64_18 : i64
        %c8_i64 = arith.constant 8 : i64
        %38 = arith.muli %37, %c8_i64 : i64
        %c0_i64_19 = arith.constant 0 : i64
        %39 = llvm.getelementptr %10[%c0_i64_19] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %40 = llvm.getelementptr %39[%38] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c0_i64_20 = arith.constant 0 : i64
        %41 = llvm.getelementptr %40[%c0_i64_20] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c0_i64_21 = arith.constant 0 : i64
        %42 = arith.addi %33, %c0_i64_21 : i64
        %c2_i64_22 = arith.constant 2 : i64
        %43 = arith.remui %42, %c2_i64_22 : i64
        %c2_i64_23 = arith.constant 2 : i64
        %44 = arith.divui %42, %c2_i64_23 : i64
        %c0_i64_24 = arith.constant 0 : i64
        %c24_i64 = arith.constant 24 : i64
        %45 = arith.muli %44, %c24_i64 : i64
        %46 = arith.addi %c0_i64_24, %45 : i64
        %c8_i64_25 = arith.constant 8 : i64
        %47 = arith.muli %43, %c8_i64_25 : i64
        %48 = arith.addi %46, %47 : i64
        %49 = llvm.getelementptr %41[%48] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c1_i64_26 = arith.constant 1 : i64
        %50 = arith.addi %33, %c1_i64_26 : i64
        %c2_i64_27 = arith.constant 2 : i64
        %51 = arith.remui %50, %c2_i64_27 : i64
        %c2_i64_28 = arith.constant 2 : i64
        %52 = arith.divui %50, %c2_i64_28 : i64
        %c0_i64_29 = arith.constant 0 : i64
        %c24_i64_30 = arith.constant 24 : i64
        %53 = arith.muli %52, %c24_i64_30 : i64
        %54 = arith.addi %c0_i64_29, %53 : i64
        %c8_i64_31 = arith.constant 8 : i64
        %55 = arith.muli %51, %c8_i64_31 : i64
        %56 = arith.addi %54, %55 : i64
        %57 = llvm.getelementptr %41[%56] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c2_i64_32 = arith.constant 2 : i64
        %58 = arith.addi %33, %c2_i64_32 : i64
        %c2_i64_33 = arith.constant 2 : i64
        %59 = arith.remui %58, %c2_i64_33 : i64
        %c2_i64_34 = arith.constant 2 : i64
        %60 = arith.divui %58, %c2_i64_34 : i64
        %c0_i64_35 = arith.constant 0 : i64
        %c24_i64_36 = arith.constant 24 : i64
        %61 = arith.muli %60, %c24_i64_36 : i64
        %62 = arith.addi %c0_i64_35, %61 : i64
        %c8_i64_37 = arith.constant 8 : i64
        %63 = arith.muli %59, %c8_i64_37 : i64
        %64 = arith.addi %62, %63 : i64
        %65 = llvm.getelementptr %41[%64] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c3_i64_38 = arith.constant 3 : i64
        %66 = arith.addi %33, %c3_i64_38 : i64
        %c2_i64_39 = arith.constant 2 : i64
        %67 = arith.remui %66, %c2_i64_39 : i64
        %c2_i64_40 = arith.constant 2 : i64
        %68 = arith.divui %66, %c2_i64_40 : i64
        %c0_i64_41 = arith.constant 0 : i64
        %c24_i64_42 = arith.constant 24 : i64
        %69 = arith.muli %68, %c24_i64_42 : i64
        %70 = arith.addi %c0_i64_41, %69 : i64
        %c8_i64_43 = arith.constant 8 : i64
        %71 = arith.muli %67, %c8_i64_43 : i64
        %72 = arith.addi %70, %71 : i64
        %73 = llvm.getelementptr %41[%72] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c1_i64_44 = arith.constant 1 : i64
        %74 = arith.muli %arg3, %c1_i64_44 : i64
        %75 = arith.addi %74, %c0_i64_15 : i64
        %c256_i64 = arith.constant 256 : i64
        %76 = arith.muli %75, %c256_i64 : i64
        %77 = llvm.getelementptr %12[%76] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c256_i64_45 = arith.constant 256 : i64
        %78 = llvm.getelementptr %77[%c256_i64_45] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c256_i64_46 = arith.constant 256 : i64
        %79 = arith.muli %31, %c256_i64_46 : i64
        %80 = llvm.getelementptr %78[%79] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %c0_i64_47 = arith.constant 0 : i64
        llvm.store %c0_i64_47, %0 : i64, !llvm.ptr
        %c0_i64_48 = arith.constant 0 : i64
        %c0_i64_49 = arith.constant 0 : i64
        %c2_i64_50 = arith.constant 2 : i64
        %c1_i64_51 = arith.constant 1 : i64
        scf.for %arg4 = %c0_i64_49 to %c2_i64_50 step %c1_i64_51  : i64 {
          %c24_i64_57 = arith.constant 24 : i64
          %98 = arith.muli %arg4, %c24_i64_57 : i64
          %99 = arith.addi %c0_i64_48, %98 : i64
          %c0_i64_58 = arith.constant 0 : i64
          %c4_i64_59 = arith.constant 4 : i64
          %c1_i64_60 = arith.constant 1 : i64
          scf.for %arg5 = %c0_i64_58 to %c4_i64_59 step %c1_i64_60  : i64 {
            %c4_i64_64 = arith.constant 4 : i64
            %109 = arith.muli %arg5, %c4_i64_64 : i64
            %110 = arith.addi %99, %109 : i64
            %111 = llvm.load %0 : !llvm.ptr -> i64
            %c8_i64_65 = arith.constant 8 : i64
            %112 = arith.muli %111, %c8_i64_65 : i64
            %113 = llvm.getelementptr %77[%112] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %114 = llvm.getelementptr %49[%110] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %115 = llvm.getelementptr %57[%110] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %116 = llvm.getelementptr %65[%110] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %117 = llvm.getelementptr %73[%110] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %c0_i64_66 = arith.constant 0 : i64
            %118 = llvm.getelementptr %113[%c0_i64_66] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %119 = llvm.load %118 {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
            %c4_i64_67 = arith.constant 4 : i64
            %120 = llvm.getelementptr %113[%c4_i64_67] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %121 = llvm.load %120 {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
            %c0_i64_68 = arith.constant 0 : i64
            %122 = llvm.getelementptr %114[%c0_i64_68] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %123 = llvm.load %122 {alignment = 4 : i64} : !llvm.ptr -> f32
            %124 = vector.broadcast %123 : f32 to vector<4xf32>
            %125 = llvm.load %8 : !llvm.ptr -> vector<4xf32>
            %126 = llvm.intr.fmuladd(%124, %119, %125) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %127 = llvm.inline_asm has_side_effects "", "=v,0" %126 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %127, %8 : vector<4xf32>, !llvm.ptr
            %128 = llvm.load %7 : !llvm.ptr -> vector<4xf32>
            %129 = llvm.intr.fmuladd(%124, %121, %128) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %130 = llvm.inline_asm has_side_effects "", "=v,0" %129 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %130, %7 : vector<4xf32>, !llvm.ptr
            %c0_i64_69 = arith.constant 0 : i64
            %131 = llvm.getelementptr %115[%c0_i64_69] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %132 = llvm.load %131 {alignment = 4 : i64} : !llvm.ptr -> f32
            %133 = vector.broadcast %132 : f32 to vector<4xf32>
            %134 = llvm.load %6 : !llvm.ptr -> vector<4xf32>
            %135 = llvm.intr.fmuladd(%133, %119, %134) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %136 = llvm.inline_asm has_side_effects "", "=v,0" %135 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %136, %6 : vector<4xf32>, !llvm.ptr
            %137 = llvm.load %5 : !llvm.ptr -> vector<4xf32>
            %138 = llvm.intr.fmuladd(%133, %121, %137) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %139 = llvm.inline_asm has_side_effects "", "=v,0" %138 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %139, %5 : vector<4xf32>, !llvm.ptr
            %c0_i64_70 = arith.constant 0 : i64
            %140 = llvm.getelementptr %116[%c0_i64_70] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %141 = llvm.load %140 {alignment = 4 : i64} : !llvm.ptr -> f32
            %142 = vector.broadcast %141 : f32 to vector<4xf32>
            %143 = llvm.load %4 : !llvm.ptr -> vector<4xf32>
            %144 = llvm.intr.fmuladd(%142, %119, %143) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %145 = llvm.inline_asm has_side_effects "", "=v,0" %144 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %145, %4 : vector<4xf32>, !llvm.ptr
            %146 = llvm.load %3 : !llvm.ptr -> vector<4xf32>
            %147 = llvm.intr.fmuladd(%142, %121, %146) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %148 = llvm.inline_asm has_side_effects "", "=v,0" %147 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %148, %3 : vector<4xf32>, !llvm.ptr
            %c0_i64_71 = arith.constant 0 : i64
            %149 = llvm.getelementptr %117[%c0_i64_71] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %150 = llvm.load %149 {alignment = 4 : i64} : !llvm.ptr -> f32
            %151 = vector.broadcast %150 : f32 to vector<4xf32>
            %152 = llvm.load %2 : !llvm.ptr -> vector<4xf32>
            %153 = llvm.intr.fmuladd(%151, %119, %152) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %154 = llvm.inline_asm has_side_effects "", "=v,0" %153 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %154, %2 : vector<4xf32>, !llvm.ptr
            %155 = llvm.load %1 : !llvm.ptr -> vector<4xf32>
            %156 = llvm.intr.fmuladd(%151, %121, %155) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %157 = llvm.inline_asm has_side_effects "", "=v,0" %156 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %157, %1 : vector<4xf32>, !llvm.ptr
            %c8_i64_72 = arith.constant 8 : i64
            %158 = llvm.getelementptr %113[%c8_i64_72] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %159 = llvm.load %158 {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
            %c12_i64_73 = arith.constant 12 : i64
            %160 = llvm.getelementptr %113[%c12_i64_73] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %161 = llvm.load %160 {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
            %c1_i64_74 = arith.constant 1 : i64
            %162 = llvm.getelementptr %114[%c1_i64_74] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %163 = llvm.load %162 {alignment = 4 : i64} : !llvm.ptr -> f32
            %164 = vector.broadcast %163 : f32 to vector<4xf32>
            %165 = llvm.load %8 : !llvm.ptr -> vector<4xf32>
            %166 = llvm.intr.fmuladd(%164, %159, %165) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %167 = llvm.inline_asm has_side_effects "", "=v,0" %166 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %167, %8 : vector<4xf32>, !llvm.ptr
            %168 = llvm.load %7 : !llvm.ptr -> vector<4xf32>
            %169 = llvm.intr.fmuladd(%164, %161, %168) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %170 = llvm.inline_asm has_side_effects "", "=v,0" %169 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %170, %7 : vector<4xf32>, !llvm.ptr
            %c1_i64_75 = arith.constant 1 : i64
            %171 = llvm.getelementptr %115[%c1_i64_75] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %172 = llvm.load %171 {alignment = 4 : i64} : !llvm.ptr -> f32
            %173 = vector.broadcast %172 : f32 to vector<4xf32>
            %174 = llvm.load %6 : !llvm.ptr -> vector<4xf32>
            %175 = llvm.intr.fmuladd(%173, %159, %174) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %176 = llvm.inline_asm has_side_effects "", "=v,0" %175 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %176, %6 : vector<4xf32>, !llvm.ptr
            %177 = llvm.load %5 : !llvm.ptr -> vector<4xf32>
            %178 = llvm.intr.fmuladd(%173, %161, %177) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %179 = llvm.inline_asm has_side_effects "", "=v,0" %178 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %179, %5 : vector<4xf32>, !llvm.ptr
            %c1_i64_76 = arith.constant 1 : i64
            %180 = llvm.getelementptr %116[%c1_i64_76] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %181 = llvm.load %180 {alignment = 4 : i64} : !llvm.ptr -> f32
            %182 = vector.broadcast %181 : f32 to vector<4xf32>
            %183 = llvm.load %4 : !llvm.ptr -> vector<4xf32>
            %184 = llvm.intr.fmuladd(%182, %159, %183) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %185 = llvm.inline_asm has_side_effects "", "=v,0" %184 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %185, %4 : vector<4xf32>, !llvm.ptr
            %186 = llvm.load %3 : !llvm.ptr -> vector<4xf32>
            %187 = llvm.intr.fmuladd(%182, %161, %186) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %188 = llvm.inline_asm has_side_effects "", "=v,0" %187 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %188, %3 : vector<4xf32>, !llvm.ptr
            %c1_i64_77 = arith.constant 1 : i64
            %189 = llvm.getelementptr %117[%c1_i64_77] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %190 = llvm.load %189 {alignment = 4 : i64} : !llvm.ptr -> f32
            %191 = vector.broadcast %190 : f32 to vector<4xf32>
            %192 = llvm.load %2 : !llvm.ptr -> vector<4xf32>
            %193 = llvm.intr.fmuladd(%191, %159, %192) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %194 = llvm.inline_asm has_side_effects "", "=v,0" %193 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %194, %2 : vector<4xf32>, !llvm.ptr
            %195 = llvm.load %1 : !llvm.ptr -> vector<4xf32>
            %196 = llvm.intr.fmuladd(%191, %161, %195) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %197 = llvm.inline_asm has_side_effects "", "=v,0" %196 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %197, %1 : vector<4xf32>, !llvm.ptr
            %c16_i64_78 = arith.constant 16 : i64
            %198 = llvm.getelementptr %113[%c16_i64_78] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %199 = llvm.load %198 {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
            %c20_i64_79 = arith.constant 20 : i64
            %200 = llvm.getelementptr %113[%c20_i64_79] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %201 = llvm.load %200 {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
            %c2_i64_80 = arith.constant 2 : i64
            %202 = llvm.getelementptr %114[%c2_i64_80] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %203 = llvm.load %202 {alignment = 4 : i64} : !llvm.ptr -> f32
            %204 = vector.broadcast %203 : f32 to vector<4xf32>
            %205 = llvm.load %8 : !llvm.ptr -> vector<4xf32>
            %206 = llvm.intr.fmuladd(%204, %199, %205) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %207 = llvm.inline_asm has_side_effects "", "=v,0" %206 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %207, %8 : vector<4xf32>, !llvm.ptr
            %208 = llvm.load %7 : !llvm.ptr -> vector<4xf32>
            %209 = llvm.intr.fmuladd(%204, %201, %208) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %210 = llvm.inline_asm has_side_effects "", "=v,0" %209 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %210, %7 : vector<4xf32>, !llvm.ptr
            %c2_i64_81 = arith.constant 2 : i64
            %211 = llvm.getelementptr %115[%c2_i64_81] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %212 = llvm.load %211 {alignment = 4 : i64} : !llvm.ptr -> f32
            %213 = vector.broadcast %212 : f32 to vector<4xf32>
            %214 = llvm.load %6 : !llvm.ptr -> vector<4xf32>
            %215 = llvm.intr.fmuladd(%213, %199, %214) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %216 = llvm.inline_asm has_side_effects "", "=v,0" %215 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %216, %6 : vector<4xf32>, !llvm.ptr
            %217 = llvm.load %5 : !llvm.ptr -> vector<4xf32>
            %218 = llvm.intr.fmuladd(%213, %201, %217) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %219 = llvm.inline_asm has_side_effects "", "=v,0" %218 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %219, %5 : vector<4xf32>, !llvm.ptr
            %c2_i64_82 = arith.constant 2 : i64
            %220 = llvm.getelementptr %116[%c2_i64_82] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %221 = llvm.load %220 {alignment = 4 : i64} : !llvm.ptr -> f32
            %222 = vector.broadcast %221 : f32 to vector<4xf32>
            %223 = llvm.load %4 : !llvm.ptr -> vector<4xf32>
            %224 = llvm.intr.fmuladd(%222, %199, %223) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %225 = llvm.inline_asm has_side_effects "", "=v,0" %224 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %225, %4 : vector<4xf32>, !llvm.ptr
            %226 = llvm.load %3 : !llvm.ptr -> vector<4xf32>
            %227 = llvm.intr.fmuladd(%222, %201, %226) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %228 = llvm.inline_asm has_side_effects "", "=v,0" %227 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %228, %3 : vector<4xf32>, !llvm.ptr
            %c2_i64_83 = arith.constant 2 : i64
            %229 = llvm.getelementptr %117[%c2_i64_83] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %230 = llvm.load %229 {alignment = 4 : i64} : !llvm.ptr -> f32
            %231 = vector.broadcast %230 : f32 to vector<4xf32>
            %232 = llvm.load %2 : !llvm.ptr -> vector<4xf32>
            %233 = llvm.intr.fmuladd(%231, %199, %232) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %234 = llvm.inline_asm has_side_effects "", "=v,0" %233 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %234, %2 : vector<4xf32>, !llvm.ptr
            %235 = llvm.load %1 : !llvm.ptr -> vector<4xf32>
            %236 = llvm.intr.fmuladd(%231, %201, %235) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %237 = llvm.inline_asm has_side_effects "", "=v,0" %236 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %237, %1 : vector<4xf32>, !llvm.ptr
            %c24_i64_84 = arith.constant 24 : i64
            %238 = llvm.getelementptr %113[%c24_i64_84] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %239 = llvm.load %238 {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
            %c28_i64_85 = arith.constant 28 : i64
            %240 = llvm.getelementptr %113[%c28_i64_85] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %241 = llvm.load %240 {alignment = 4 : i64} : !llvm.ptr -> vector<4xf32>
            %c3_i64_86 = arith.constant 3 : i64
            %242 = llvm.getelementptr %114[%c3_i64_86] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %243 = llvm.load %242 {alignment = 4 : i64} : !llvm.ptr -> f32
            %244 = vector.broadcast %243 : f32 to vector<4xf32>
            %245 = llvm.load %8 : !llvm.ptr -> vector<4xf32>
            %246 = llvm.intr.fmuladd(%244, %239, %245) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %247 = llvm.inline_asm has_side_effects "", "=v,0" %246 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %247, %8 : vector<4xf32>, !llvm.ptr
            %248 = llvm.load %7 : !llvm.ptr -> vector<4xf32>
            %249 = llvm.intr.fmuladd(%244, %241, %248) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %250 = llvm.inline_asm has_side_effects "", "=v,0" %249 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %250, %7 : vector<4xf32>, !llvm.ptr
            %c3_i64_87 = arith.constant 3 : i64
            %251 = llvm.getelementptr %115[%c3_i64_87] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %252 = llvm.load %251 {alignment = 4 : i64} : !llvm.ptr -> f32
            %253 = vector.broadcast %252 : f32 to vector<4xf32>
            %254 = llvm.load %6 : !llvm.ptr -> vector<4xf32>
            %255 = llvm.intr.fmuladd(%253, %239, %254) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %256 = llvm.inline_asm has_side_effects "", "=v,0" %255 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %256, %6 : vector<4xf32>, !llvm.ptr
            %257 = llvm.load %5 : !llvm.ptr -> vector<4xf32>
            %258 = llvm.intr.fmuladd(%253, %241, %257) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %259 = llvm.inline_asm has_side_effects "", "=v,0" %258 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %259, %5 : vector<4xf32>, !llvm.ptr
            %c3_i64_88 = arith.constant 3 : i64
            %260 = llvm.getelementptr %116[%c3_i64_88] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %261 = llvm.load %260 {alignment = 4 : i64} : !llvm.ptr -> f32
            %262 = vector.broadcast %261 : f32 to vector<4xf32>
            %263 = llvm.load %4 : !llvm.ptr -> vector<4xf32>
            %264 = llvm.intr.fmuladd(%262, %239, %263) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %265 = llvm.inline_asm has_side_effects "", "=v,0" %264 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %265, %4 : vector<4xf32>, !llvm.ptr
            %266 = llvm.load %3 : !llvm.ptr -> vector<4xf32>
            %267 = llvm.intr.fmuladd(%262, %241, %266) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %268 = llvm.inline_asm has_side_effects "", "=v,0" %267 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %268, %3 : vector<4xf32>, !llvm.ptr
            %c3_i64_89 = arith.constant 3 : i64
            %269 = llvm.getelementptr %117[%c3_i64_89] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %270 = llvm.load %269 {alignment = 4 : i64} : !llvm.ptr -> f32
            %271 = vector.broadcast %270 : f32 to vector<4xf32>
            %272 = llvm.load %2 : !llvm.ptr -> vector<4xf32>
            %273 = llvm.intr.fmuladd(%271, %239, %272) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %274 = llvm.inline_asm has_side_effects "", "=v,0" %273 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %274, %2 : vector<4xf32>, !llvm.ptr
            %275 = llvm.load %1 : !llvm.ptr -> vector<4xf32>
            %276 = llvm.intr.fmuladd(%271, %241, %275) : (vector<4xf32>, vector<4xf32>, vector<4xf32>) -> vector<4xf32>
            %277 = llvm.inline_asm has_side_effects "", "=v,0" %276 : (vector<4xf32>) -> vector<4xf32>
            llvm.store %277, %1 : vector<4xf32>, !llvm.ptr
            %c4_i64_90 = arith.constant 4 : i64
            %278 = arith.addi %111, %c4_i64_90 : i64
            llvm.store %278, %0 : i64, !llvm.ptr
          }
          %c16_i64_61 = arith.constant 16 : i64
          %100 = arith.addi %99, %c16_i64_61 : i64
          %101 = llvm.load %0 : !llvm.ptr -> i64
          %c8_i64_62 = arith.constant 8 : i64
          %102 = arith.muli %101, %c8_i64_62 : i64
          %103 = llvm.getelementptr %77[%102] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          %104 = llvm.getelementptr %49[%100] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          %105 = llvm.getelementptr %57[%100] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          %106 = llvm.getelementptr %65[%100] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          %107 = llvm.getelementptr %73[%100] : (!llvm.ptr, i64) -> !llvm.ptr, f32
          %c0_i64_63 = arith.constant 0 : i64
          %108 = arith.addi %101, %c0_i64_63 : i64
          llvm.store %108, %0 : i64, !llvm.ptr
        }
        %c0_i64_52 = arith.constant 0 : i64
        %81 = llvm.getelementptr %35[%c0_i64_52] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %82 = llvm.load %8 : !llvm.ptr -> vector<4xf32>
        llvm.store %82, %81 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr
        %c4_i64_53 = arith.constant 4 : i64
        %83 = llvm.getelementptr %35[%c4_i64_53] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %84 = llvm.load %7 : !llvm.ptr -> vector<4xf32>
        llvm.store %84, %83 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr
        %c8_i64_54 = arith.constant 8 : i64
        %85 = llvm.getelementptr %35[%c8_i64_54] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %86 = llvm.load %6 : !llvm.ptr -> vector<4xf32>
        llvm.store %86, %85 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr
        %c12_i64 = arith.constant 12 : i64
        %87 = llvm.getelementptr %35[%c12_i64] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %88 = llvm.load %5 : !llvm.ptr -> vector<4xf32>
        llvm.store %88, %87 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr
        %c16_i64 = arith.constant 16 : i64
        %89 = llvm.getelementptr %35[%c16_i64] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %90 = llvm.load %4 : !llvm.ptr -> vector<4xf32>
        llvm.store %90, %89 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr
        %c20_i64 = arith.constant 20 : i64
        %91 = llvm.getelementptr %35[%c20_i64] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %92 = llvm.load %3 : !llvm.ptr -> vector<4xf32>
        llvm.store %92, %91 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr
        %c24_i64_55 = arith.constant 24 : i64
        %93 = llvm.getelementptr %35[%c24_i64_55] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %94 = llvm.load %2 : !llvm.ptr -> vector<4xf32>
        llvm.store %94, %93 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr
        %c28_i64 = arith.constant 28 : i64
        %95 = llvm.getelementptr %35[%c28_i64] : (!llvm.ptr, i64) -> !llvm.ptr, f32
        %96 = llvm.load %1 : !llvm.ptr -> vector<4xf32>
        llvm.store %96, %95 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr
        %c0_i64_56 = arith.constant 0 : i64
        %97 = arith.cmpi eq, %c0_i64_15, %c0_i64_56 : i64
        scf.if %97 {
          %c1_i64_57 = arith.constant 1 : i64
          %98 = arith.divui %arg3, %c1_i64_57 : i64
          %c1_i64_58 = arith.constant 1 : i64
          %99 = arith.remui %arg3, %c1_i64_58 : i64
          %c8_i64_59 = arith.constant 8 : i64
          %100 = arith.muli %98, %c8_i64_59 : i64
          %c8_i64_60 = arith.constant 8 : i64
          %101 = arith.muli %99, %c8_i64_60 : i64
          %102 = arith.addi %100, %101 : i64
          %c4_i64_61 = arith.constant 4 : i64
          %103 = arith.muli %18, %c4_i64_61 : i64
          %104 = arith.subi %103, %33 : i64
          %c4_i64_62 = arith.constant 4 : i64
          %c1_i64_63 = arith.constant 1 : i64
          scf.for %arg4 = %104 to %c4_i64_62 step %c1_i64_63  : i64 {
            %105 = arith.addi %33, %arg4 : i64
            %c8_i64_64 = arith.constant 8 : i64
            %106 = arith.muli %arg4, %c8_i64_64 : i64
            %107 = llvm.getelementptr %35[%106] : (!llvm.ptr, i64) -> !llvm.ptr, f32
            %108 = llvm.load %107 {alignment = 4 : i64} : !llvm.ptr -> vector<8xf32>
            %c0_i64_65 = arith.constant 0 : i64
            %109 = llvm.getelementptr %14[%c0_i64_65] : (!llvm.ptr, i64) -> !llvm.ptr, f16
            %c0_i64_66 = arith.constant 0 : i64
            %c0_i64_67 = arith.constant 0 : i64
            %110 = arith.muli %105, %c0_i64_67 : i64
            %111 = arith.addi %c0_i64_66, %110 : i64
            %112 = llvm.getelementptr %109[%111] : (!llvm.ptr, i64) -> !llvm.ptr, f16
            %113 = llvm.getelementptr %112[%102] : (!llvm.ptr, i64) -> !llvm.ptr, f16
            %114 = llvm.load %113 {alignment = 2 : i64} : !llvm.ptr -> vector<8xf16>
            %115 = arith.extf %114 : vector<8xf16> to vector<8xf32>
            %116 = arith.addf %108, %115 : vector<8xf32>
            %cst_68 = arith.constant 0.000000e+00 : f32
            %117 = vector.broadcast %cst_68 : f32 to vector<8xf32>
            %118 = arith.maximumf %116, %117 : vector<8xf32>
            %119 = arith.truncf %118 : vector<8xf32> to vector<8xf16>
            %c0_i64_69 = arith.constant 0 : i64
            %120 = llvm.getelementptr %16[%c0_i64_69] : (!llvm.ptr, i64) -> !llvm.ptr, f16
            %c0_i64_70 = arith.constant 0 : i64
            %c8_i64_71 = arith.constant 8 : i64
            %121 = arith.muli %105, %c8_i64_71 : i64
            %122 = arith.addi %c0_i64_70, %121 : i64
            %123 = llvm.getelementptr %120[%122] : (!llvm.ptr, i64) -> !llvm.ptr, f16
            %124 = llvm.getelementptr %123[%102] : (!llvm.ptr, i64) -> !llvm.ptr, f16
            llvm.store %119, %124 {alignment = 2 : i64} : vector<8xf16>, !llvm.ptr
          }
        }
      }
      llvm.return
    }
  }
}
