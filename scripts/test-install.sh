#!/usr/bin/env bash
# Installs Convoy in both ways of docs/install.md, and runs the example with each, outside the checkout.
# PROFILE=dev makes it quicker. Both builds share CARGO_TARGET_DIR, which is the checkout's target folder by default.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
profile=${PROFILE:-release}
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")
export CARGO_TARGET_DIR
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Does the main job with the tools under a prefix, in an empty folder and an environment that names no LLVM.
try_tools() {
  local folder
  folder=$(mktemp -d -p "$scratch")
  cp "$2" "$folder/example.mlir"
  env -i -C "$folder" HOME="$folder" PATH="$1/bin:/usr/bin:/bin" bash -euo pipefail -c '
    convoy run example.mlir --backend cpu --check > direct
    convoy compile example.mlir --backend cpu
    convoy-rt run example.convoy | diff - direct
    convoy compile example.mlir --backend nvptx --target sm_90a --emit ptx -o example.ptx
    grep -q wgmma example.ptx
    conv-opt example.mlir --conv-to-cudnn-pipeline -o cudnn.mlir
    grep -q cudnn.forward cudnn.mlir
    conv-lsp --version > /dev/null'
}

git clone --quiet "$checkout" clone
example=$scratch/example.mlir
cp clone/examples/resnet_int8.mlir "$example"

archive=$(make --silent --no-print-directory -C "$checkout" dist PROFILE="$profile" | tail -n 1)
PATH="${LLVM_PREFIX:-/usr/lib/llvm-22}/bin:$PATH" \
  cargo install --locked --git "file://$scratch/clone" --profile "$profile" --root installed convoy convoy-rt
rm -rf clone

mkdir unpacked
tar -xzf "$archive" -C unpacked --strip-components=1
try_tools "$scratch/unpacked" "$scratch/unpacked/examples/resnet_int8.mlir"
bash -c 'source unpacked/share/bash-completion/completions/convoy && complete -p convoy' > /dev/null
echo "the archive works"
try_tools "$scratch/installed" "$example"
echo "cargo install works"
