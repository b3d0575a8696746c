# Defines pto::pto. Its headers include Boost.Hana and DLPack; LLVM is inside the library.
include(CMakeFindDependencyMacro)
find_dependency(Boost 1.74 CONFIG)

find_path(PTO_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT PTO_DLPACK_INCLUDE_DIR)
  set(pto_FOUND FALSE)
  set(pto_NOT_FOUND_MESSAGE "pto needs dlpack/dlpack.h: install libdlpack-dev, or set PTO_DLPACK_INCLUDE_DIR")
  return()
endif()

if(NOT TARGET pto::pto)
  include("${CMAKE_CURRENT_LIST_DIR}/ptoTargets.cmake")
  target_include_directories(pto::pto INTERFACE "${PTO_DLPACK_INCLUDE_DIR}")
endif()
