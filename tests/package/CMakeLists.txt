# An outside project that uses pto: an installed one, or the repository at PTO_URL.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(PTO_URL)
  include(FetchContent)
  FetchContent_Declare(pto GIT_REPOSITORY ${PTO_URL} GIT_TAG main)
  FetchContent_MakeAvailable(pto)
  if(TARGET pto_tests OR TARGET pto_bench OR TARGET pto_example_support)
    message(FATAL_ERROR "As a subproject, pto must add only its library")
  endif()
else()
  find_package(pto 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE pto::pto)
