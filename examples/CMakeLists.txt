add_library(pto_example_support STATIC support/command_line.cpp support/host_softmax.cpp)
pto_own_target(pto_example_support)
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

# The course: one file and one idea each.
set(lessons
  intermediate/01_softmax
  intermediate/02_valid_columns
  intermediate/03_row_softmax
  intermediate/04_matmul
  intermediate/05_profile
)
set(lesson_programs)
foreach(lesson IN LISTS lessons)
  string(REPLACE / _ program ${lesson})
  pto_add_example(${program} ${lesson}.cpp)
  list(APPEND lesson_programs ${program})
endforeach()

pto_add_example(ce_hvp
  ce_hvp/accuracy.cpp
  ce_hvp/comparison.cpp
  ce_hvp/floor.cpp
  ce_hvp/inputs.cpp
  ce_hvp/main.cpp
  ce_hvp/plan.cpp
  ce_hvp/report.cpp
  ce_hvp/timing.cpp
  ce_hvp/unfused.cpp
)
target_link_libraries(pto_example_ce_hvp PRIVATE fmt::fmt)

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  add_subdirectory(checks)
endif()
