//! The commands of `docs/tutorial.md`, and what the page says that they print.

use crate::root;
use itertools::Itertools;
use std::{env, path::Path, process::Command};

/// Whether each line that is shown has been printed, in order. An ellipsis stands for any text.
fn shows(shown: &str, printed: &str) -> bool {
    let mut pieces = shown.split(['\n', '…']).map(str::trim);
    pieces.try_fold(printed, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

#[test]
fn every_command_prints_what_the_page_shows() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["dialect", "examples"] {
        std::os::unix::fs::symlink(root().join(name), folder.path().join(name)).unwrap();
    }
    let (llvm, ours) =
        (env!("MLIR_SYS_220_PREFIX"), Path::new(env!("CARGO_BIN_EXE_convoy")).parent().unwrap());
    let path = format!("{}:{llvm}/bin:{}", ours.display(), env::var("PATH").unwrap());

    let page = std::fs::read_to_string(root().join("docs/tutorial.md")).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let mut checked = 0;
    for ((language, script), next) in blocks.chain([("", "")]).tuple_windows() {
        if language != "sh" {
            continue;
        }
        let shown = if next.0 == "text" { next.1 } else { "" };
        let done = Command::new("sh")
            .args(["-ec", &format!("exec 2>&1\n{script}")])
            .current_dir(&folder)
            .envs([("PATH", &*path), ("CUDA_VISIBLE_DEVICES", ""), ("CONVOY_DB", "tuning.jsonl")])
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&done.stdout);
        assert_eq!(done.status.code(), Some(shown.contains("error:").into()), "{script}\n{printed}");
        assert!(shows(shown, &printed), "{script}\n{printed}");
        checked += usize::from(!shown.is_empty());
    }
    assert_eq!(checked, page.matches("```text").count(), "some output has no command");
}
