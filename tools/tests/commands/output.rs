//! What the tools leave behind when a pipe closes, a program is wrong or memory is short.

use crate::Folder;
use std::process::Command;

const LAYER: &str = "conv -n 1 -c 4 -k 4 -H 5 -W 5 -F 1";
const CONVOY: &str = env!("CARGO_BIN_EXE_convoy");
const OPT: &str = env!("CARGO_BIN_EXE_conv-opt");

fn command(folder: &Folder, tool: &str, line: &str) -> Command {
    let mut command = Command::new(tool);
    command.args(line.split(' ')).current_dir(&folder.0).env("CONVOY_DB", "default.jsonl");
    command
}

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_closed_pipe_ends_a_tool_quietly() {
    let folder = Folder::generated(LAYER);
    for (tool, line) in [
        (CONVOY, "--help"),
        (CONVOY, "gen conv"),
        (CONVOY, "import a.mlir"),
        (CONVOY, "import a.mlir -o /dev/stdout"),
        (CONVOY, "explain a.mlir --backend cpu"),
        (CONVOY, "run a.mlir --backend interp"),
        (CONVOY, "run a.mlir --backend interp --outputs -"),
        (CONVOY, "completions bash"),
        (OPT, "a.mlir"),
        (OPT, "--help"),
        (env!("CARGO_BIN_EXE_conv-lsp"), "--help"),
    ] {
        let done = command(&folder, tool, line).stdout(closed_pipe()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&done.stderr), "", "{tool} {line}");
        assert!(tool != CONVOY || done.status.success(), "{line}");
    }
    let check =
        command(&folder, CONVOY, "run a.mlir --backend interp --check").stderr(closed_pipe()).output();
    assert!(check.unwrap().status.success());
}

#[test]
fn a_failure_keeps_the_old_output() {
    let folder = Folder::generated(LAYER);
    std::fs::write(folder.path("bad.mlir"), "func.func").unwrap();
    for (tool, verb) in [(OPT, "--cse"), (CONVOY, "import")] {
        let write = |input: &str| {
            std::fs::write(folder.path("out"), "old").unwrap();
            let done = command(&folder, tool, &format!("{verb} {input} -o out")).output().unwrap();
            assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 3, "a draft is left");
            (done.status.success(), std::fs::read_to_string(folder.path("out")).unwrap())
        };
        assert_eq!(write("bad.mlir"), (false, "old".to_owned()));
        assert!(matches!(write("a.mlir"), (true, text) if text.contains("conv.forward")));
    }
}

#[test]
fn a_program_too_big_for_memory_says_so() {
    let large_input = Folder::generated("conv -n 65536 -c 64 -k 1 -H 1024 -W 1024 -y 1 -x 1 -F 1");
    let large_result = Folder::with(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2x4398046511104xf32> {
           %y = conv.broadcast %x dims [0] : tensor<2xf32> -> tensor<2x4398046511104xf32>
           return %y : tensor<2x4398046511104xf32>
         }",
    );
    for folder in [large_input, large_result] {
        for line in [
            "run a.mlir --backend interp",
            "run a.mlir --backend cpu",
            "bench a.mlir --backend cpu",
            "check a.mlir --backend cpu",
        ] {
            let error = folder.expect(1, line).stderr;
            assert!(error.contains("memory"), "{line}: {error}");
        }
    }
}

#[test]
fn a_flag_of_a_pass_needs_no_value() {
    let folder = Folder::generated("convfp16 -n 1 -c 8 -k 8 -F 1 -I NHWC -f NHWC -O NHWC --pad_h_high 1");
    for pass in ["--convert-conv-to-cudnn", "--conv-to-cudnn-pipeline"] {
        let [unset, bare, set] = ["", "=symmetric-padding", "=symmetric-padding=true"].map(|option| {
            let done = command(&folder, OPT, &format!("a.mlir {pass}{option}")).output().unwrap();
            assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
            String::from_utf8(done.stdout).unwrap()
        });
        assert!(bare == set && bare != unset, "{pass}: {bare}");
    }
}
