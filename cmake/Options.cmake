option(PTO_WITH_CPU "Build the cpu device, which needs LLVM 19 or later" ON)
option(PTO_WITH_CUDA "Build the cuda device, if the CUDA toolkit's headers are found" ON)
option(PTO_BUILD_EXAMPLES "Build the examples, if CLI11 is found" ${PROJECT_IS_TOP_LEVEL})
option(PTO_BUILD_BENCHMARKS "Build the benchmarks, if Google Benchmark is found" ${PROJECT_IS_TOP_LEVEL})
option(PTO_BUILD_PYTHON "Add the Python extension, which needs nanobind; pip sets this" OFF)
option(PTO_UNITY_BUILD "Compile each folder of the compiler as one unit" ON)
option(PTO_WARNINGS_AS_ERRORS "Fail on compiler warnings in pto's own code" OFF)

set(PTO_SANITIZERS "" CACHE STRING "What to give -fsanitize=, such as address,undefined")
if(PTO_SANITIZERS)
  add_compile_options(-fsanitize=${PTO_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PTO_SANITIZERS})
endif()

# A parent project's BUILD_TESTING is about its own tests, so it does not switch ours on.
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, which need Catch2" ON)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Settings for every target that this project compiles.
function(pto_own_target target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${PTO_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# Adds the sources under this folder to `target`. Each folder is compiled as one unit, which takes a
# fifth of the time, so the names that its files keep to themselves must differ.
function(pto_add_folders target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PTO_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  # GCC would take the included sources for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} unit)
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${unit})
  endforeach()
endfunction()

# Makes `header`, in the current binary folder, hold the text of the files that follow as `constant`.
function(pto_embed header namespace constant)
  foreach(source IN LISTS ARGN)
    file(READ ${source} part)
    string(APPEND text "${part}\n")
  endforeach()
  list(JOIN ARGN ", " source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.hpp.in ${header} @ONLY)
endfunction()
