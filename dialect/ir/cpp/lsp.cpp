// MLIR's language server. It has a file of its own, so that only the binary that calls it links it.
#include "mlir/CAPI/IR.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

extern "C" int convoyLspMain(int argc, char **argv, MlirDialectRegistry registry) {
  return failed(mlir::MlirLspServerMain(argc, argv, *unwrap(registry)));
}
