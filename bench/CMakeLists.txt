add_executable(pto_bench compile_time.cpp contest.cpp latency.cpp main.cpp rows.cpp sim.cpp)
pto_own_target(pto_bench)
target_link_libraries(pto_bench PRIVATE pto::pto benchmark::benchmark)

file(GLOB bridges CONFIGURE_DEPENDS bridge*.cpp)
add_library(pto_bench_bridge MODULE ${bridges})
pto_own_target(pto_bench_bridge)
target_link_libraries(pto_bench_bridge PRIVATE pto::pto)
add_dependencies(pto_bench pto_bench_bridge)

# It takes its command line from the examples' support, and its kernels are only traced.
if(TARGET pto_example_support)
  add_executable(pto_advice)
  pto_add_folders(pto_advice advice/*.cpp)
  pto_own_target(pto_advice)
  target_compile_options(pto_advice PRIVATE -O0)
  target_link_libraries(pto_advice PRIVATE pto_example_support)
  install(TARGETS pto_advice RUNTIME DESTINATION bin COMPONENT portable EXCLUDE_FROM_ALL)
endif()

install(TARGETS pto_bench pto_bench_bridge
        RUNTIME DESTINATION bin COMPONENT portable EXCLUDE_FROM_ALL
        LIBRARY DESTINATION lib COMPONENT portable EXCLUDE_FROM_ALL)
file(GLOB scripts CONFIGURE_DEPENDS *.py)
install(PROGRAMS ${scripts} DESTINATION share COMPONENT portable EXCLUDE_FROM_ALL)
