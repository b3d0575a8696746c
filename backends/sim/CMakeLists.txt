# The built-in machines and the report's style sheet are compiled in.
set(embedded machines/a2a3.json machines/a5.json profile/report.css)
foreach(path IN LISTS embedded)
  cmake_path(GET path STEM variable)
  file(READ ${path} ${variable})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded})
configure_file(embedded.hpp.in embedded.hpp @ONLY)

add_library(pto_sim OBJECT
  lower/allocate.cpp
  lower/assembler.cpp
  lower/compile.cpp
  lower/insert_flags.cpp
  lower/prune_flags.cpp
  lower/report_overflow.cpp
  lower/residence.cpp
  lower/select_instructions.cpp
  lower/stream_named_extents.cpp
  machine.cpp
  machine_file.cpp
  profile/profile.cpp
  profile/recorder.cpp
  profile/report.cpp
  profile/trace.cpp
  run/buffers.cpp
  run/clock.cpp
  run/compute.cpp
  run/core.cpp
  run/hazards.cpp
  sim.cpp
  stream.cpp
)
pto_own_target(pto_sim)
set_target_properties(pto_sim PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(pto_sim PRIVATE cxx_std_20)
target_include_directories(pto_sim PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
target_link_libraries(pto_sim PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json)
target_sources(pto PRIVATE $<TARGET_OBJECTS:pto_sim>)
