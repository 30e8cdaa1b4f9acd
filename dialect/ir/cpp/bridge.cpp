// What MLIR's C API lacks: passes with options, pipelines, remarks, named sources, resource blobs and the
// `mlir-opt` driver.
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

extern "C" {
struct ConvoyOption {
  MlirStringRef name, description, initial;
};

// A pass or a pipeline, as `Declaration` in src/mlir/registry.rs. It lives as long as the process.
struct ConvoyDeclaration {
  MlirStringRef name, description;
  const ConvoyOption *options;
  size_t optionCount;
  const void *action;
};

void convoyInsertDialects(MlirDialectRegistry registry);
bool convoyAdmitSource(MlirStringRef source, MlirStringRef name);
bool convoyRunPass(const ConvoyDeclaration *pass, const MlirStringRef *values, MlirOperation module);
// Gives `output` the pipeline's text, or else what is wrong with the options.
bool convoyExpandPipeline(const ConvoyDeclaration *pipeline, const MlirStringRef *values, MlirStringCallback output,
                          void *userData);
}

namespace {
// Every option is a string here; Rust gives it its type.
template <class Option> struct Options {
  template <class Owner> Options(Owner &owner, const ConvoyDeclaration &declaration) {
    for (const ConvoyOption &option : ArrayRef(declaration.options, declaration.optionCount))
      options.push_back(std::make_unique<Option>(owner, unwrap(option.name), llvm::cl::desc(unwrap(option.description)),
                                                 llvm::cl::init(unwrap(option.initial).str()), llvm::cl::ValueOptional));
  }

  SmallVector<MlirStringRef> values() const {
    return llvm::map_to_vector(options, [](auto &option) { return wrap(StringRef(option->getValue())); });
  }

  SmallVector<std::unique_ptr<Option>> options;
};

struct RustPass : OperationPass<ModuleOp> {
  RustPass(const ConvoyDeclaration &declaration)
      : OperationPass(TypeID::getFromOpaquePointer(&declaration)), declaration(declaration), options(*this, declaration) {}

  StringRef getName() const override { return unwrap(declaration.name); }
  StringRef getArgument() const override { return unwrap(declaration.name); }
  StringRef getDescription() const override { return unwrap(declaration.description); }
  void getDependentDialects(DialectRegistry &registry) const override { convoyInsertDialects(wrap(&registry)); }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<RustPass>(declaration); }

  void runOnOperation() override {
    if (!convoyRunPass(&declaration, options.values().data(), wrap(getOperation().getOperation())))
      signalPassFailure();
  }

  const ConvoyDeclaration &declaration;
  Options<Option<std::string>> options;
};

struct PipelineOptions : detail::PassOptions {
  PipelineOptions(const ConvoyDeclaration &declaration) : options(*this, declaration) {}

  Options<Option<std::string>> options;
};
} // namespace

extern "C" void convoyRegisterPass(const ConvoyDeclaration *pass) {
  registerPass([pass] { return std::make_unique<RustPass>(*pass); });
}

extern "C" void convoyRegisterPipeline(const ConvoyDeclaration *pipeline) {
  auto build = [pipeline](OpPassManager &manager, StringRef given,
                          function_ref<LogicalResult(const Twine &)> fail) -> LogicalResult {
    PipelineOptions parsed(*pipeline);
    std::string text, error;
    llvm::raw_string_ostream errors(error);
    if (failed(parsed.parseFromString(given, errors)))
      return fail(error);
    auto append = [](MlirStringRef part, void *text) { *static_cast<std::string *>(text) += unwrap(part); };
    if (!convoyExpandPipeline(pipeline, parsed.options.values().data(), append, &text))
      return fail(text);
    return failed(parsePassPipeline(text, manager, errors)) ? fail(error) : success();
  };
  auto describe = [pipeline](function_ref<void(const detail::PassOptions &)> visit) { visit(PipelineOptions(*pipeline)); };
  registerPassPipeline(unwrap(pipeline->name), unwrap(pipeline->description), build, describe);
}

extern "C" void convoyEmitRemark(MlirLocation location, MlirStringRef message) {
  emitRemark(unwrap(location)) << unwrap(message);
}

// Text or bytecode, with or without a `module` around it.
extern "C" MlirOperation convoyParseModule(MlirContext context, MlirStringRef source, MlirStringRef name) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(unwrap(source), unwrap(name)), SMLoc());
  return wrap(parseSourceFile<ModuleOp>(sources, ParserConfig(unwrap(context))).release().getOperation());
}

// The bytes of a `dense_resource`, or a null pointer if the file did not define them.
extern "C" MlirStringRef convoyResourceBytes(MlirAttribute attribute) {
  const AsmResourceBlob *blob = cast<DenseResourceElementsAttr>(unwrap(attribute)).getRawHandle().getBlob();
  return blob ? MlirStringRef{blob->getData().data(), blob->getData().size()} : MlirStringRef{nullptr, 0};
}

// Upstream's driver, on an input that is within our limits.
static LogicalResult optimize(int argc, char **argv, StringRef input, StringRef output, DialectRegistry &registry) {
  auto config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return MlirOptMain(argc, argv, input, output, registry);
  llvm::InitLLVM handlers(argc, argv);
  if (input == "-" && llvm::sys::Process::StandardInIsUserInput())
    llvm::errs() << "(reading standard input; Ctrl-D ends it)\n";
  std::string error;
  auto source = openInputFile(input, &error);
  auto result = source ? openOutputFile(output, &error) : nullptr;
  if (!result) {
    llvm::errs() << error << "\n";
    return failure();
  }
  if (!convoyAdmitSource(wrap(source->getBuffer()), wrap(source->getBufferIdentifier())) ||
      failed(MlirOptMain(result->os(), std::move(source), registry, config)))
    return failure();
  result->keep();
  return success();
}

extern "C" int convoyOptMain(int argc, char **argv, MlirDialectRegistry registry) {
  // Upstream's own parser exits with 1 for wrong usage.
  static llvm::cl::opt<std::string> input(llvm::cl::Positional, llvm::cl::desc("<input file>"), llvm::cl::init("-"));
  static llvm::cl::opt<std::string> outputFlag("o", llvm::cl::desc("Output filename"), llvm::cl::value_desc("filename"),
                                               llvm::cl::init("-"));
  std::string overview = registerCLIOptions("Convoy's optimizer driver\n", *unwrap(registry));
  if (!llvm::cl::ParseCommandLineOptions(argc, argv, overview, &llvm::errs()))
    return 2;
  std::string output = outputFlag;
  namespace fs = llvm::sys::fs;
  // Upstream empties the output before it starts, and deletes it on failure. So it gets a draft to write.
  SmallString<128> file, draft;
  if (fs::real_path(output, file))
    file = output;
  fs::file_status old;
  bool exists = !fs::status(file, old);
  if (output == "-" || StringRef(output).starts_with("/dev/") || (exists && !fs::is_regular_file(old)))
    return asMainReturnCode(optimize(argc, argv, input, output, *unwrap(registry)));
  std::error_code error = fs::createUniqueFile(file + ".%%%%%%", draft);
  llvm::FileRemover remover(draft, !error);
  if (!error && failed(optimize(argc, argv, input, draft, *unwrap(registry))))
    return EXIT_FAILURE;
  if (!error && exists)
    error = fs::setPermissions(draft, old.permissions());
  if (!error)
    error = fs::rename(draft, file);
  if (error)
    llvm::errs() << "error: cannot write " << output << ": " << error.message() << "\n";
  return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
