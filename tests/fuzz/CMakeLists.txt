# The differential tester, on seeds that are the same in every run.
find_package(CLI11 2 REQUIRED)
add_executable(pto_fuzz)
pto_add_folders(pto_fuzz kernels/*.cpp)
pto_own_target(pto_fuzz)
target_link_libraries(pto_fuzz PRIVATE pto_test_offline_cuda CLI11::CLI11 fmt::fmt Threads::Threads)
# Only these loop over elements.
target_compile_options(pto_fuzz PRIVATE -O0)
set_source_files_properties(kernels/call.cpp kernels/tensors.cpp kernels/trial.cpp PROPERTIES COMPILE_OPTIONS -O2)
install(TARGETS pto_fuzz RUNTIME DESTINATION bin COMPONENT portable EXCLUDE_FROM_ALL)

function(pto_add_fuzz_test name device)
  add_test(NAME fuzz.${name} COMMAND pto_fuzz --device ${device} ${ARGN})
  set_tests_properties(fuzz.${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS fuzz)
endfunction()

pto_add_fuzz_test(sim sim --count 1000)
pto_add_fuzz_test(derivatives.ref ref --derivatives --count 200)
pto_add_fuzz_test(derivatives.sim sim --derivatives --count 100)
if(PTO_WITH_CPU)
  pto_add_fuzz_test(cpu cpu --count 350)
  pto_add_fuzz_test(derivatives.cpu cpu --derivatives --count 20)
endif()
if(PTO_WITH_CUDA)
  pto_add_fuzz_test(cuda cuda --count 100)
  pto_add_fuzz_test(derivatives.cuda cuda --derivatives --count 4)
  pto_add_fuzz_test(cuda_offline cuda-offline --count 10)
  # The assembler of CUDA 13.0 fails to optimise this kernel.
  pto_add_fuzz_test(cuda_unoptimised cuda-offline --first 4045 --count 1 --no-shrink)
  # And it gives this one an exit on the wrong condition.
  pto_add_fuzz_test(cuda_wrong_exit cuda --derivatives --first 101072 --count 1 --no-shrink)
endif()

pto_add_fuzz_test(misspelt_device cpuu)
set_tests_properties(fuzz.misspelt_device PROPERTIES PASS_REGULAR_EXPRESSION "the devices are auto")

# Each must be found, and shrunk to fewer than ten statements.
foreach(fault maximum_drops_nan padding_is_summed product_is_fused reciprocal_is_used
              round_trip_is_dropped)
  pto_add_fuzz_test(planted.${fault} ref --plant ${fault} --most-failures 1)
  set_tests_properties(fuzz.planted.${fault} PROPERTIES PASS_REGULAR_EXPRESSION "FAILED, with [1-9] statements")
endforeach()

# libFuzzer comes with Clang. Only the readers' own sources are compiled again, to report coverage.
function(pto_add_reader_fuzzer name)
  set(target pto_fuzz_${name})
  if(PTO_SANITIZERS MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
    add_executable(${target} readers/${name}.cpp ${ARGN})
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    # Puts the file in compile_commands.json, where clang-tidy looks.
    add_library(${target} OBJECT EXCLUDE_FROM_ALL readers/${name}.cpp)
  endif()
  pto_own_target(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR})
  target_link_libraries(${target} PRIVATE pto::pto fmt::fmt nlohmann_json::nlohmann_json)
endfunction()

pto_add_reader_fuzzer(npy jit/testing/npy.cpp jit/testing/npy_header.cpp)
pto_add_reader_fuzzer(machine backends/sim/machine_file.cpp)
