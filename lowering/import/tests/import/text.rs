//! MLIR as users save it, and files that are damaged.

use crate::import_bytes;
use convoy_ir::{Mlir, Module};

const CONV: &str = "// Not stablehlo.abs.\nfunc.func @main(%image: tensor<2xf32>, %b: tensor<2xf32> {conv.name = \"bias\"}) -> tensor<2xf32>
  attributes {mhlo.num_replicas = 1} {
  %0 = arith.addf %image, %b : tensor<2xf32>
  return %0 : tensor<2xf32>
}";

fn names(module: &Module) -> Vec<String> {
    module.entry().unwrap().inputs().unwrap().into_iter().filter_map(|port| port.name).collect()
}

#[test]
fn line_ends_and_byte_order_marks_make_no_difference() {
    let mlir = Mlir::new();
    for text in [CONV.to_owned(), CONV.replace("arith.addf", "stablehlo.add")] {
        let plain = import_bytes(&mlir, &*text).unwrap();
        assert_eq!(names(&plain), ["image", "bias"]);
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
        for bytes in [
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
            marked.clone().into_bytes(),
            plain.operation().bytecode(),
        ] {
            assert_eq!(import_bytes(&mlir, bytes).unwrap().to_string(), plain.to_string());
        }
    }
}

#[test]
fn nesting_is_limited() {
    let mlir = Mlir::new();
    for op in ["arith.addf", "stablehlo.add"] {
        let nested = |depth| {
            CONV.replace("arith.addf", op)
                .replace("= 1}", &format!("= {}{}}}", "[".repeat(depth), "]".repeat(depth)))
        };
        assert!(import_bytes(&mlir, nested(50)).is_ok());
        let error = import_bytes(&mlir, nested(100_000)).err().unwrap().to_string();
        assert!(error.starts_with("test.mlir:3:") && error.contains("nested more than"), "{error}");
    }
}

#[test]
fn binary_files_are_refused() {
    let error = import_bytes(&Mlir::new(), *b"PK\x03\x04\0\0").err().unwrap().to_string();
    assert_eq!(error, "test.mlir is not MLIR text, MLIR bytecode or an ONNX model");
}

/// Cuts each StableHLO program short, drops a character from it, or changes one of its numbers.
#[test]
fn damaged_stablehlo_gets_a_located_error_or_is_valid() {
    let (mlir, mut random, mut refused) = (Mlir::new(), convoy_semantics::random::Random::new(1), 0);
    for (_, text) in crate::values::programs().into_iter().filter(|program| program.1.contains("stablehlo."))
    {
        let text = &text[text.find("\nfunc.func").or(text.find("\n\"builtin")).unwrap()..];
        let digits: Vec<_> = text.match_indices(|c: char| c.is_ascii_digit()).map(|found| found.0).collect();
        for _ in 0..60 {
            let (anywhere, digit) = (random.between(0..=text.len() - 1), random.pick(&digits));
            let number = random.pick(&["0", "1", "2", "7", "-1", "9223372036854775807"]);
            let damaged = match random.between(0..=5) {
                0 => text[..anywhere].to_owned(),
                1 => [&text[..anywhere], &text[anywhere + 1..]].concat(),
                _ => [&text[..digit], number, &text[digit + 1..]].concat(),
            };
            if let Err(error) = import_bytes(&mlir, &*damaged) {
                assert!(error.to_string().contains("test.mlir"), "{error:#}\n{damaged}");
                refused += 1;
            }
        }
    }
    assert!(refused > 1000, "only {refused} were refused");
}
