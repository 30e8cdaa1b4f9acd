//! Names from a user's file are data wherever they go.

use crate::Folder;
use convoy_bundle::Bundle;

const NAME: &str = "../odd\"name\n$(x); -o .entry {";

#[test]
fn names_stay_out_of_code_and_survive_in_json() {
    let written = format!("\"{}\"", NAME.replace('"', "\\22").replace('\n', "\\0A"));
    let folder = Folder::with(&format!(
        "!t = tensor<1x1x1x1xf32>
         func.func @{written}(%x: !t {{conv.name = {written}}}) -> (!t {{conv.name = {written}}}) {{
           %y = conv.forward %x, %x layout(nhwc, krsc -> nhwc) : (!t, !t) -> !t loc({written}({written}:1:1))
           return %y : !t
         }}"
    ));
    for flags in ["--backend nvptx --target sm_80", "--backend cpu"] {
        folder.expect(0, &format!("compile a.mlir {flags}"));
        let bundle = Bundle::read(folder.path("a.convoy")).unwrap();
        assert_eq!(bundle.manifest.inputs[0].name.as_deref(), Some(NAME));
        assert!(!bundle.files.is_empty());
        for (name, contents) in &bundle.files {
            assert!(name.chars().all(|digit| digit.is_ascii_hexdigit()));
            assert!(!String::from_utf8_lossy(contents).contains("../odd"));
        }
    }
    let report = folder.expect(0, "tune a.mlir --backend cpu --candidates 2 --json").stdout;
    let report: serde_json::Value = serde_json::from_str(report.trim()).unwrap();
    assert!(report.to_string().contains(serde_json::to_string(NAME).unwrap().trim_matches('"')), "{report}");
}
