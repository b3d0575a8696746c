add_executable(pto_bench compile_time.cpp contest.cpp latency.cpp main.cpp rows.cpp sim.cpp)
pto_own_target(pto_bench)
target_link_libraries(pto_bench PRIVATE pto::pto benchmark::benchmark)

file(GLOB bridges CONFIGURE_DEPENDS bridge*.cpp)
add_library(pto_bench_bridge MODULE ${bridges})
pto_own_target(pto_bench_bridge)
target_link_libraries(pto_bench_bridge PRIVATE pto::pto)
add_dependencies(pto_bench pto_bench_bridge)

install(TARGETS pto_bench pto_bench_bridge
        RUNTIME DESTINATION bin COMPONENT portable EXCLUDE_FROM_ALL
        LIBRARY DESTINATION lib COMPONENT portable EXCLUDE_FROM_ALL)
file(GLOB scripts CONFIGURE_DEPENDS *.py)
install(PROGRAMS ${scripts} DESTINATION share COMPONENT portable EXCLUDE_FROM_ALL)
