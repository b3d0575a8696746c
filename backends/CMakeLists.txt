target_sources(pto PRIVATE registry.cpp)
pto_add_folders(pto ref/*.cpp)

add_subdirectory(sim)

if(PTO_WITH_CPU)
  add_subdirectory(cpu)
endif()

# Only the headers are needed: the driver and NVRTC are loaded at run time.
if(PTO_WITH_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  # With no toolkit, NVIDIA's wheels serve: pip's build puts their folder in CMAKE_PREFIX_PATH.
  if(CUDAToolkit_FOUND)
    find_path(PTO_NVRTC_INCLUDE_DIR nvrtc.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  elseif(SKBUILD)
    find_path(PTO_NVRTC_INCLUDE_DIR nvrtc.h PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES nvidia/cu13/include
              NO_DEFAULT_PATH NO_CACHE)
  endif()
  if(PTO_NVRTC_INCLUDE_DIR)
    add_subdirectory(cuda)
  else()
    message(STATUS "No CUDA toolkit 12 or later: building without the cuda device")
    set(PTO_WITH_CUDA OFF)
    set(PTO_WITH_CUDA OFF PARENT_SCOPE)
  endif()
endif()

set_property(SOURCE registry.cpp TARGET_DIRECTORY pto APPEND PROPERTY COMPILE_DEFINITIONS
             PTO_WITH_CPU=$<BOOL:${PTO_WITH_CPU}> PTO_WITH_CUDA=$<BOOL:${PTO_WITH_CUDA}>)
