add_executable(pto_test_exporter exporter.cpp)
pto_own_target(pto_test_exporter)
target_compile_options(pto_test_exporter PRIVATE -O0)
target_link_libraries(pto_test_exporter PRIVATE pto::pto)
install(TARGETS pto_test_exporter RUNTIME DESTINATION bin COMPONENT portable EXCLUDE_FROM_ALL)

add_executable(pto_test_schedule_writer schedule_writer.cpp)
pto_own_target(pto_test_schedule_writer)
target_link_libraries(pto_test_schedule_writer PRIVATE pto::pto fmt::fmt)
add_test(NAME export/schedule COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh
                                      $<TARGET_FILE:pto_test_schedule_writer> schedule)

set(run ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:pto_test_exporter>)
if(PTO_WITH_CPU)
  add_test(NAME export/cpu COMMAND ${run} cpu)
endif()
if(PTO_WITH_CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_test(NAME export/cuda COMMAND ${run} cuda ${CUDAToolkit_TARGET_DIR})
  set_tests_properties(export/cuda PROPERTIES SKIP_RETURN_CODE 77)
  add_test(NAME export/launches COMMAND ${run} launches ${CUDAToolkit_TARGET_DIR}
                                        $<TARGET_FILE:pto_test_driver>)
endif()
