// RUN: split-file %s %t && cd %t
// DEFINE: %{apply} = not conv-opt program.mlir --conv-apply-patterns

// RUN: %{apply}=file=absent.mlir 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: cannot read absent.mlir
// RUN: %{apply}=file=mine.pdll 2>&1 | FileCheck %s --check-prefix=PDLL
// PDLL: error: mine.pdll is PDLL: turn it into PDL
// RUN: %{apply}='file=circle.mlir only=Good' 2>&1 | FileCheck %s --check-prefix=ONLY
// ONLY: error: circle.mlir has no pattern @Good
// RUN: head -c 100000 /dev/zero | tr '\0' '[' | sed 's/^/module attributes {a = /' > deep.mlir
// RUN: %{apply}=file=deep.mlir 2>&1 | FileCheck %s --check-prefix=DEEP
// DEEP: deep.mlir:1:{{.*}} error: brackets are nested
// RUN: %{apply}=file=syntax.mlir 2>&1 | FileCheck syntax.mlir
// RUN: %{apply}=file=empty.mlir 2>&1 | FileCheck empty.mlir
// RUN: %{apply}=file=program-as-patterns.mlir 2>&1 | FileCheck program-as-patterns.mlir
// RUN: %{apply}=file=unknown-op.mlir 2>&1 | FileCheck unknown-op.mlir
// RUN: %{apply}=file=unknown-constraint.mlir 2>&1 | FileCheck unknown-constraint.mlir
// RUN: %{apply}=file=wrong-arguments.mlir 2>&1 | FileCheck wrong-arguments.mlir
// RUN: %{apply}=file=external.mlir 2>&1 | FileCheck external.mlir
// RUN: %{apply}=file=two-roots.mlir 2>&1 | FileCheck two-roots.mlir
// RUN: %{apply}=file=two-ranges.mlir 2>&1 | FileCheck two-ranges.mlir
// RUN: %{apply}=file=not-the-root.mlir 2>&1 | FileCheck not-the-root.mlir
// RUN: %{apply}=file=wrong-count.mlir 2>&1 | FileCheck wrong-count.mlir
// RUN: %{apply}=file=invalid-op.mlir 2>&1 | FileCheck invalid-op.mlir
// RUN: %{apply}=file=wrong-attribute.mlir 2>&1 | FileCheck wrong-attribute.mlir
// RUN: %{apply}=file=no-such-result.mlir 2>&1 | FileCheck no-such-result.mlir
// RUN: %{apply}=file=own-result.mlir 2>&1 | FileCheck own-result.mlir
// RUN: %{apply}=file=erase-used.mlir 2>&1 | FileCheck erase-used.mlir
// RUN: %{apply}=file=circle.mlir 2>&1 | FileCheck circle.mlir
// RUN: %{apply}=file=growth.mlir 2>&1 | FileCheck growth.mlir

//--- program.mlir
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.negf %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

//--- syntax.mlir
// CHECK: syntax.mlir:{{.*}} error: expected
pdl.pattern : benefit(1) {
  %x = operand(

//--- empty.mlir
// CHECK: error: empty.mlir has no pattern

//--- program-as-patterns.mlir
// CHECK: program-as-patterns.mlir:{{.*}} error: expected a pdl.pattern, but found 'func.func'
func.func private @f()

//--- unknown-op.mlir
// CHECK: unknown-op.mlir:{{.*}} error: there is no op 'conv.clmap'
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "conv.clmap"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    replace %root with (%x : !pdl.value)
  }
}

//--- unknown-constraint.mlir
// CHECK: unknown-constraint.mlir:{{.*}} error: 'IsNice' is not one of HasOneUser,
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  apply_native_constraint "IsNice"(%x : !pdl.value)
  rewrite %root {
    replace %root with (%x : !pdl.value)
  }
}

//--- wrong-arguments.mlir
// CHECK: wrong-arguments.mlir:{{.*}} error: 'HasOneUser' is (value) -> (), but is called as (type) -> ()
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  apply_native_constraint "HasOneUser"(%type : !pdl.type)
  rewrite %root {
    replace %root with (%x : !pdl.value)
  }
}

//--- external.mlir
// CHECK: external.mlir:{{.*}} error: the rewrite needs a body
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root with "Mine"
}

//--- two-roots.mlir
// CHECK: two-roots.mlir:{{.*}} error: the pattern's root does not lead here
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  %sibling = operation "math.exp"(%x : !pdl.value)
  rewrite %root {
    erase %sibling
  }
}

//--- two-ranges.mlir
// CHECK: two-ranges.mlir:{{.*}} error: a list can have only one range of unknown length
pdl.pattern @Bad : benefit(1) {
  %x = operands
  %y = operands
  %type = type
  %root = operation "arith.negf"(%x, %y : !pdl.range<value>, !pdl.range<value>) -> (%type : !pdl.type)
  rewrite %root {
    erase %root
  }
}

//--- not-the-root.mlir
// CHECK: not-the-root.mlir:{{.*}} error: only a pattern's root can be replaced
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    %new = operation "math.exp"(%x : !pdl.value)
    replace %new with (%x : !pdl.value)
  }
}

//--- wrong-count.mlir
// CHECK: wrong-count.mlir:{{.*}} error: pattern @Bad fails at {{.*}}program.mlir:{{.*}}: the root gives (tensor<4xf32>), but its replacement gives (tensor<4xf32>, tensor<4xf32>)
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    replace %root with (%x, %x : !pdl.value, !pdl.value)
  }
}

//--- invalid-op.mlir
// CHECK: invalid-op.mlir:{{.*}} error: pattern @Bad fails at {{.*}}: 'conv.clamp' op requires attribute
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    %new = operation "conv.clamp"(%x : !pdl.value)
    replace %root with %new
  }
}

//--- wrong-attribute.mlir
// CHECK: wrong-attribute.mlir:{{.*}} error: pattern @Bad fails at {{.*}}: 'fastmath' of 'math.exp' cannot be "fast"
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    %word = attribute = "fast"
    %new = operation "math.exp"(%x : !pdl.value) {"fastmath" = %word}
    replace %root with %new
  }
}

//--- no-such-result.mlir
// CHECK: no-such-result.mlir:{{.*}} error: pattern @Bad fails at {{.*}}: the op has no such result
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    %y = result 3 of %root
    replace %root with (%y : !pdl.value)
  }
}

//--- own-result.mlir
// CHECK: own-result.mlir:{{.*}} error: pattern @Bad fails at {{.*}}: what comes before the root cannot use the root's result
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    %y = result 0 of %root
    %new = operation "math.exp"(%y : !pdl.value)
    replace %root with %new
  }
}

//--- erase-used.mlir
// CHECK: erase-used.mlir:{{.*}} error: pattern @Bad fails at {{.*}}: 'arith.negf' is still used
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    erase %root
  }
}

//--- circle.mlir
// CHECK: circle.mlir:{{.*}} error: rewriting does not end: pattern @Bad still applies at {{.*}}program.mlir
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    %new = operation "arith.negf"(%x : !pdl.value)
    replace %root with %new
  }
}

//--- growth.mlir
// CHECK: growth.mlir:{{.*}} error: rewriting does not end
pdl.pattern @Bad : benefit(1) {
  %x = operand
  %type = type
  %root = operation "arith.negf"(%x : !pdl.value) -> (%type : !pdl.type)
  rewrite %root {
    %a = operation "arith.negf"(%x : !pdl.value)
    %y = result 0 of %a
    %b = operation "arith.negf"(%y : !pdl.value)
    replace %root with %b
  }
}
