# LLVM's package accepts only its exact major version, so the known ones are tried in turn.
foreach(major 19 20 21 22)
  list(APPEND llvm_hints /usr/lib/llvm-${major})
endforeach()
find_package(LLVM CONFIG HINTS ${llvm_hints})
if(NOT LLVM_FOUND OR LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "The cpu device needs LLVM 19 or later (llvm-19-dev and libzstd-dev). "
                      "Set LLVM_DIR to it, or build without the device with -DPTO_WITH_CPU=OFF.")
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)

pto_embed(embedded.hpp pto::jit::cpu kExportedLauncher entry.h launch/exported_launcher.h)

add_library(pto_cpu OBJECT)
pto_add_folders(pto_cpu *.cpp)
pto_own_target(pto_cpu)
set_target_properties(pto_cpu PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_features(pto_cpu PRIVATE cxx_std_20)
target_include_directories(pto_cpu PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
target_include_directories(pto_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(pto_cpu PRIVATE fmt::fmt OpenMP::OpenMP_CXX)

# Static, so that users need no LLVM at run time and ours stays private.
llvm_map_components_to_libnames(llvm_libraries asmparser linker orcjit passes nativecodegen)
# A manylinux wheel cannot count on the system's zstd either.
if(SKBUILD AND TARGET zstd::libzstd_static)
  get_target_property(needed LLVMSupport INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM needed REPLACE zstd::libzstd_shared zstd::libzstd_static)
  set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${needed}")
endif()
target_sources(pto PRIVATE $<TARGET_OBJECTS:pto_cpu>)
target_link_libraries(pto PRIVATE ${llvm_libraries} OpenMP::OpenMP_CXX)

# Clang checks a call through a pointer by reading the bytes before the function, which compiled
# kernels do not have.
if(PTO_SANITIZERS AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_compile_options(pto_cpu PRIVATE -fno-sanitize=function)
endif()
