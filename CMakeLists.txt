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
target_include_directories(pto SYSTEM PUBLIC $<BUILD_INTERFACE:${PTO_DLPACK_INCLUDE_DIR}>)
target_link_libraries(pto PUBLIC Boost::headers PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
# The build id keys the disk cache. The export list keeps LLVM from meeting another copy of itself.
target_link_options(pto PRIVATE LINKER:--build-id LINKER:--as-needed LINKER:--gc-sections
                    LINKER:-Bsymbolic-functions LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
# See jit/runtime/immortal.cpp.
target_link_options(pto PRIVATE LINKER:--wrap=__cxa_atexit LINKER:-z,nodelete)
set_target_properties(pto PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}
                                     LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
# A wheel holds no symbolic links, so there each further name would be a copy of the library.
if(NOT SKBUILD)
  set_target_properties(pto PROPERTIES VERSION ${PROJECT_VERSION})
endif()

add_subdirectory(pto)
add_subdirectory(jit)
add_subdirectory(backends)
include(cmake/Install.cmake)

if(PTO_BUILD_PYTHON)
  add_subdirectory(python)
endif()

# The devices of this build, for tests to run on.
set(PTO_DEVICES ref sim)
if(PTO_WITH_CPU)
  list(APPEND PTO_DEVICES cpu)
endif()
if(PTO_WITH_CUDA)
  list(APPEND PTO_DEVICES cuda)
endif()

# The programs below run from the portable folder. Unlike a RUNPATH, an RPATH also serves the
# libraries that are copied in beside them.
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
add_link_options(LINKER:--disable-new-dtags)

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  include(tests/package/Register.cmake)
endif()

if(PTO_BUILD_EXAMPLES)
  find_package(CLI11 2 QUIET)
  if(CLI11_FOUND)
    add_subdirectory(examples)
  else()
    message(STATUS "No CLI11: building without the examples")
  endif()
endif()

if(PTO_BUILD_BENCHMARKS)
  find_package(benchmark QUIET)
  if(benchmark_FOUND)
    add_subdirectory(bench)
  else()
    message(STATUS "No Google Benchmark: building without the benchmarks")
  endif()
endif()

# Last, because it inspects the programs that the rules above have installed.
install(SCRIPT cmake/GatherLibraries.cmake COMPONENT portable EXCLUDE_FROM_ALL)
