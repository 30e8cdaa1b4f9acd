#!/usr/bin/env bash
# Makes sure of all that the build needs: Rust, a C++ compiler, and LLVM and MLIR 22.
set -euo pipefail
source "$(dirname "$0")/apt.sh"

packaged=/usr/lib/llvm-22
prefix=${LLVM_PREFIX:-$packaged}
packages=(llvm-22-dev libmlir-22-dev mlir-22-tools llvm-22-tools libpolly-22-dev libclang-22-dev libzstd-dev zlib1g-dev g++)
advice="Convoy needs LLVM, MLIR and libclang 22 with their headers and static libraries, and g++.
  On Debian or Ubuntu:  apt-get install ${packages[*]}
                        If apt does not know these, add the source for version 22 from https://apt.llvm.org.
  Elsewhere:            build llvm-project 22 with -DLLVM_ENABLE_PROJECTS='mlir;clang' -DLLVM_INSTALL_UTILS=ON
                        and the NVPTX, X86 and AArch64 targets, and run make with LLVM_PREFIX=its/install/folder."

command -v cargo > /dev/null || fail "there is no cargo: install Rust from https://rustup.rs"

if [[ $prefix == "$packaged" ]] && command -v apt-get > /dev/null; then
  apt_install "${packages[@]}" || fail "the packages could not be installed. $advice"
fi
for file in bin/llvm-config bin/mlir-tblgen include/mlir-c/IR.h; do
  [[ -e $prefix/$file ]] || fail "there is no $prefix/$file. $advice"
done
version=$("$prefix/bin/llvm-config" --version)
[[ $version == 22.* ]] || fail "$prefix has LLVM $version. $advice"
command -v c++ > /dev/null || fail "there is no C++ compiler. $advice"
