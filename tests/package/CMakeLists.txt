# An outside project that uses pto: an installed one, or the sources in PTO_SOURCES.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(PTO_SOURCES)
  include(FetchContent)
  FetchContent_Declare(pto SOURCE_DIR ${PTO_SOURCES})
  FetchContent_MakeAvailable(pto)
  if(TARGET pto_tests OR TARGET pto_bench OR TARGET pto_example_support)
    message(FATAL_ERROR "As a subproject, pto must add only its library")
  endif()
else()
  find_package(pto 0.1 REQUIRED)
endif()

# Can be built alone, without waiting for all of pto to compile.
add_library(consumer_code OBJECT consumer.cpp)
target_link_libraries(consumer_code PUBLIC pto::pto)
set_target_properties(consumer_code PROPERTIES OPTIMIZE_DEPENDENCIES ON)

add_executable(consumer)
target_link_libraries(consumer PRIVATE consumer_code)
