#include "backends/cpu/compile/compiler.hpp"

#include <atomic>
#include <mutex>

#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

#include "backends/cpu/compile/divide_functions.hpp"
#include "backends/cpu/emit/emit.hpp"
#include "jit/runtime/fork_guard.hpp"

namespace pto::jit::cpu {
namespace {

template <class T>
T unwrap(llvm::Expected<T> result) {
  if (!result) internal_error("LLVM: " + llvm::toString(result.takeError()));
  return std::move(*result);
}

void set_up_llvm() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  // To save registers, the scheduler would finish one vector before it starts the next, and a long
  // polynomial would then wait for each of its own steps. No one else shares this copy of LLVM.
  const char* const options[] = {"pto", "-misched-regpressure=false"};
  llvm::cl::ParseCommandLineOptions(std::size(options), options, "", &llvm::nulls());
}

llvm::orc::JITTargetMachineBuilder host_target() {
  static std::once_flag once;
  std::call_once(once, set_up_llvm);
  llvm::orc::JITTargetMachineBuilder target{llvm::Triple{llvm::sys::getProcessTriple()}};
  target.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  return target;
}

/// The emitted code is already fused, vectorised and unrolled, so a few cheap passes are enough.
void optimise(llvm::Module& module, llvm::TargetMachine& target) {
  llvm::LoopAnalysisManager loop_analyses;
  llvm::FunctionAnalysisManager function_analyses;
  llvm::CGSCCAnalysisManager call_graph_analyses;
  llvm::ModuleAnalysisManager module_analyses;
  llvm::PassBuilder builder{&target};
  builder.registerModuleAnalyses(module_analyses);
  builder.registerFunctionAnalyses(function_analyses);
  builder.registerLoopAnalyses(loop_analyses);
  builder.crossRegisterProxies(loop_analyses, function_analyses, call_graph_analyses,
                               module_analyses);

  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass{llvm::SROAOptions::ModifyCFG});
  passes.addPass(llvm::EarlyCSEPass{});
  passes.addPass(llvm::InstCombinePass{});
  passes.addPass(llvm::SimplifyCFGPass{});
  passes.addPass(llvm::createFunctionToLoopPassAdaptor(llvm::LICMPass{llvm::LICMOptions{}}, true));
  for (llvm::Function& function : module)
    if (!function.isDeclaration()) passes.run(function, function_analyses);
}

void link_stand_ins(llvm::Module& module, const std::string& source) {
  llvm::SMDiagnostic problem;
  auto stand_ins = llvm::parseAssemblyString(source, problem, module.getContext());
  if (!stand_ins) internal_error("invalid stand-ins: " + problem.getMessage().str());
  for (const llvm::Function& stand_in : *stand_ins)
    if (llvm::Function* intrinsic = module.getFunction("llvm." + stand_in.getName().str()))
      intrinsic->setName(stand_in.getName());
  stand_ins->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(stand_ins), llvm::Linker::LinkOnlyNeeded))
    internal_error("LLVM could not link the stand-ins");
}

struct Compilation {
  const Machine& machine;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> target;

  explicit Compilation(const Machine& chosen)
      : machine(chosen),
        target(unwrap(host_target()
                          .setCPU(machine.cpu)
                          .setFeatures(machine.features)
                          .createTargetMachine())) {}

  std::unique_ptr<llvm::Module> optimised_module(const NamedProgram& program) {
    std::unique_ptr<llvm::Module> module = emit_module(context, program.planned, machine);
    module->setDataLayout(target->createDataLayout());
    divide_functions(*module);
    std::string problems;
    if (llvm::raw_string_ostream stream{problems}; llvm::verifyModule(*module, &stream))
      internal_error("invalid LLVM IR: " + problems);
    optimise(*module, *target);
    if (!machine.stand_ins.empty()) link_stand_ins(*module, machine.stand_ins);
    module->getFunction(kEntryName)->setName(program.symbol);
    return module;
  }
};

llvm::orc::LLJIT& session() {
  static const std::unique_ptr<llvm::orc::LLJIT> jit =
      unwrap(llvm::orc::LLJITBuilder{}
                 .setJITTargetMachineBuilder(host_target())
                 .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                 .create());
  return *jit;
}

}  // namespace

std::string optimised_llvm_ir(const Program& program, const Machine& machine) {
  std::string text;
  llvm::raw_string_ostream stream{text};
  Compilation{machine}.optimised_module({program, kEntryName})->print(stream, nullptr);
  return text;
}

std::string compile_object(std::span<const NamedProgram> programs, const Machine& machine) {
  Compilation compilation{machine};
  const std::unique_ptr<llvm::Module> module = compilation.optimised_module(programs.front());
  for (const NamedProgram& program : programs.subspan(1))
    if (llvm::Linker::linkModules(*module, compilation.optimised_module(program)))
      internal_error("LLVM could not link " + program.symbol);
  return unwrap(llvm::orc::SimpleCompiler{*compilation.target}(*module))->getBuffer().str();
}

LoadedCode load_object(const std::string& object) {
  static std::atomic<std::uint64_t> libraries = 0;
  llvm::orc::LLJIT& jit = session();
  auto library = jit.createJITDylib(std::to_string(++libraries));
  if (!library) internal_error("LLVM: " + llvm::toString(library.takeError()));
  LoadedCode code{nullptr, {&*library, [&jit](llvm::orc::JITDylib* loaded) {
                              const ForkGuard no_fork;
                              llvm::consumeError(jit.getExecutionSession().removeJITDylib(*loaded));
                            }}};
  if (llvm::Error error = jit.addObjectFile(*library, llvm::MemoryBuffer::getMemBufferCopy(object)))
    internal_error("LLVM: " + llvm::toString(std::move(error)));
  code.entry = unwrap(jit.lookup(*library, kEntryName)).toPtr<Entry>();
  return code;
}

}  // namespace pto::jit::cpu
