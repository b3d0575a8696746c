find_package(Catch2 REQUIRED)
find_package(nlohmann_json REQUIRED)

# Optimised, because it loops over millions of elements.
add_library(pto_test_numbers OBJECT support/attention_oracle.cpp support/attention_orders.cpp
                                    support/matrices.cpp support/gradients.cpp support/numbers.cpp support/softmax_oracle.cpp)
pto_own_target(pto_test_numbers)
target_link_libraries(pto_test_numbers PUBLIC pto::pto)

add_library(pto_test_offline_cuda OBJECT support/offline_cuda.cpp)
pto_own_target(pto_test_offline_cuda)
target_compile_definitions(pto_test_offline_cuda PRIVATE PTO_WITH_CUDA=$<BOOL:${PTO_WITH_CUDA}>)
target_link_libraries(pto_test_offline_cuda PUBLIC pto::pto fmt::fmt)

add_library(pto_test_cpu_stand_ins OBJECT support/cpu_stand_ins.cpp)
pto_own_target(pto_test_cpu_stand_ins)
target_compile_definitions(pto_test_cpu_stand_ins PRIVATE PTO_WITH_CPU=$<BOOL:${PTO_WITH_CPU}>
                           PTO_TEST_OBJDUMP="${CMAKE_OBJDUMP}")
target_link_libraries(pto_test_cpu_stand_ins PUBLIC pto::pto fmt::fmt)

set(PTO_TEST_FILES "*_test.cpp" CACHE STRING "Patterns of the test files to build, such as lang/mat*_test.cpp")
file(GLOB_RECURSE test_files CONFIGURE_DEPENDS ${PTO_TEST_FILES})
add_executable(pto_tests ${test_files} derivatives/checks.cpp support/allocations.cpp support/devices.cpp support/errors.cpp
                         support/main.cpp support/system.cpp)
pto_own_target(pto_tests)
target_link_libraries(pto_tests PRIVATE pto_test_numbers pto_test_cpu_stand_ins pto_test_offline_cuda Catch2::Catch2
                                        nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# A kernel's C++ runs once, to be traced, so optimising it would only slow the build.
target_compile_options(pto_tests PRIVATE -O0)
target_precompile_headers(pto_tests PRIVATE support/test.hpp)

add_library(pto_test_plugin MODULE support/plugin.cpp)
pto_own_target(pto_test_plugin)
target_link_libraries(pto_test_plugin PRIVATE pto::pto)
add_dependencies(pto_tests pto_test_plugin)
set_property(SOURCE backends/execution_test.cpp PROPERTY COMPILE_DEFINITIONS
             PTO_TEST_PLUGIN="$<TARGET_FILE:pto_test_plugin>")

string(COMPARE NOTEQUAL "${PTO_SANITIZERS}" "" is_sanitized)
target_compile_definitions(pto_tests PRIVATE PTO_SANITIZED=${is_sanitized}
                           PTO_TEST_DRIVER_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/support/fake_driver")
if(PTO_WITH_CUDA)
  add_subdirectory(support/fake_driver)
endif()

list(JOIN PTO_DEVICES " " device_names)
set_property(SOURCE support/devices.cpp PROPERTY COMPILE_DEFINITIONS PTO_TEST_DEVICES="${device_names}")
set_source_files_properties(support/allocations.cpp support/devices.cpp support/main.cpp
                            PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

set_target_properties(pto_tests PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS pto_tests RUNTIME DESTINATION bin COMPONENT portable EXCLUDE_FROM_ALL)

# Device tests are split by tag so that they run in parallel. The last entry takes all the others,
# so a test with a new tag cannot be left out.
function(pto_add_device_tests label device)
  set(others "[device]")
  foreach(tag elementwise lang matrix attention passes derivatives kernels runtime)
    if(tag STREQUAL runtime)
      set(filter ${others})
    else()
      set(filter "[device][${tag}]")
      string(APPEND others "~[${tag}]")
    endif()
    add_test(NAME ${label}.${tag} COMMAND pto_tests --device ${device} ${filter})
    set_tests_properties(${label}.${tag} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 2400 LABELS ${device}
                                                    ENVIRONMENT "${ARGN}")
  endforeach()
endfunction()

add_test(NAME host COMMAND pto_tests "~[device]~[.]")
foreach(device IN LISTS PTO_DEVICES)
  pto_add_device_tests(${device} ${device})
endforeach()
if(PTO_WITH_CPU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Without AVX-512, these would repeat the cpu's own.
  file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512vl LIMIT_COUNT 1)
  if(has_avx512)
    pto_add_device_tests(cpu_avx2 cpu PTO_CPU_ISA=avx2)
  endif()
  pto_add_device_tests(cpu_sse cpu PTO_CPU_ISA=sse)
  # Each is reported as skipped on a processor that lacks it.
  foreach(isa avx512_dot amx)
    add_test(NAME cpu_${isa}.matrix COMMAND pto_tests --device cpu "[device][matrix]")
    set_tests_properties(cpu_${isa}.matrix PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200 LABELS cpu
                                                      ENVIRONMENT PTO_CPU_ISA=${isa})
  endforeach()
endif()

add_test(NAME exports COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:pto>
                              -P ${CMAKE_CURRENT_SOURCE_DIR}/backends/check_exports.cmake)
add_test(NAME layers COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
                             -P ${CMAKE_CURRENT_SOURCE_DIR}/backends/check_layers.cmake)
add_test(NAME ordinary_user COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
                                    -P ${CMAKE_CURRENT_SOURCE_DIR}/kernels/check_ordinary_user.cmake)

add_subdirectory(compile_fail)
add_subdirectory(docs)
add_subdirectory(export)
add_subdirectory(fuzz)
