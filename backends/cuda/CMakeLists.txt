# The device code is embedded, in this order, at the top of every generated kernel.
set(device_code "")
foreach(part elements pack cluster group tiles access launch)
  file(READ device/${part}.cuh text)
  string(APPEND device_code "${text}\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS device/${part}.cuh)
endforeach()
configure_file(device_code.hpp.in device_code.hpp @ONLY)

add_library(pto_cuda OBJECT barriers.cpp cuda.cpp driver.cpp emit.cpp generate.cpp launch.cpp layout.cpp
                            nvrtc.cpp placement.cpp reductions.cpp sweep.cpp writer.cpp)
pto_own_target(pto_cuda)
set_target_properties(pto_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(pto_cuda PRIVATE cxx_std_20)
target_compile_definitions(pto_cuda PRIVATE PTO_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
target_include_directories(pto_cuda PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
target_include_directories(pto_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${PTO_NVRTC_INCLUDE_DIR})
target_link_libraries(pto_cuda PRIVATE fmt::fmt)
target_sources(pto PRIVATE $<TARGET_OBJECTS:pto_cuda>)
