cmake_minimum_required(VERSION 3.22)
# LLVM's package file compiles C probes.
project(pto VERSION 0.1.0 DESCRIPTION "An embedded C++20 tile language with a JIT" LANGUAGES C CXX)

include(GNUInstallDirs)
include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)

add_library(pto SHARED)
add_library(pto::pto ALIAS pto)
pto_own_target(pto)
target_compile_features(pto PUBLIC cxx_std_20)
target_include_directories(pto PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(pto PUBLIC Boost::headers pto_dlpack PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
# The build id keys the disk cache. The export list keeps LLVM from meeting another copy of itself.
target_link_options(pto PRIVATE LINKER:--build-id LINKER:--as-needed LINKER:--gc-sections
                    LINKER:-Bsymbolic-functions LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(pto PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                     LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)

add_subdirectory(pto)
add_subdirectory(jit)
add_subdirectory(backends)

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  if(EXISTS ${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt)
    add_subdirectory(tests)
  endif()
endif()

if(PTO_BUILD_EXAMPLES AND EXISTS ${PROJECT_SOURCE_DIR}/examples/CMakeLists.txt)
  add_subdirectory(examples)
endif()

if(PTO_BUILD_BENCHMARKS AND EXISTS ${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt)
  find_package(benchmark QUIET)
  if(benchmark_FOUND)
    add_subdirectory(bench)
  else()
    message(STATUS "No Google Benchmark: building without the benchmarks")
  endif()
endif()
