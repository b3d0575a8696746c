add_library(pto_example_support STATIC support/command_line.cpp support/host.cpp)
pto_own_target(pto_example_support)
# Only host.cpp loops over elements.
set_property(SOURCE support/command_line.cpp PROPERTY COMPILE_OPTIONS -O0)
target_link_libraries(pto_example_support PUBLIC pto::pto CLI11::CLI11)

# Builds bin/<name> as the target pto_example_<name>.
function(pto_add_example name)
  set(target pto_example_${name})
  add_executable(${target} ${ARGN})
  pto_own_target(${target})
  target_link_libraries(${target} PRIVATE pto_example_support)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  install(TARGETS ${target} RUNTIME DESTINATION bin COMPONENT portable EXCLUDE_FROM_ALL)
endfunction()

# The course: one file and one idea each. A kernel's C++ runs once, to be traced, so optimising it
# would only slow the build.
file(GLOB lessons CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     beginner/*.cpp intermediate/*.cpp advanced/*.cpp models/*.cpp)
set(lesson_programs)
foreach(lesson IN LISTS lessons)
  string(REGEX REPLACE "(.*)/(.*)\\.cpp" "\\1_\\2" program ${lesson})
  pto_add_example(${program} ${lesson})
  target_compile_options(pto_example_${program} PRIVATE -O0)
  if(lesson_programs)
    list(GET lesson_programs 0 first)
    target_precompile_headers(pto_example_${program} REUSE_FROM pto_example_${first})
  else()
    target_precompile_headers(pto_example_${program} PRIVATE <functional> <pto/pto.hpp> <pto/testing.hpp>)
  endif()
  list(APPEND lesson_programs ${program})
endforeach()

pto_add_example(gallery)
pto_add_folders(pto_example_gallery gallery/checks/*.cpp)
target_compile_options(pto_example_gallery PRIVATE -O0)

pto_add_example(ce_hvp)
pto_add_folders(pto_example_ce_hvp ce_hvp/*.cpp)
# Like the lessons, the losses are only traced.
set_source_files_properties(ce_hvp/derived.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(pto_example_ce_hvp PRIVATE fmt::fmt)

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  add_subdirectory(checks)
endif()
