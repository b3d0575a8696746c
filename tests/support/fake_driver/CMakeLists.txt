# Weak stubs, under the names that cuda.h gives them, for all that the back end imports.
set(imports_header ${PROJECT_SOURCE_DIR}/backends/cuda/launch/driver.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${imports_header})
file(READ ${imports_header} text)
string(REGEX MATCHALL "PTO_IMPORT\\([A-Za-z0-9]+\\)" imports "${text}")
list(JOIN imports "\n" imports)
file(CONFIGURE OUTPUT stubs.c CONTENT [[
#include <cuda.h>
#define STUB(name) int stub_##name(void) __asm__(#name) __attribute__((weak)); int stub_##name(void) { return 0; }
#define PTO_IMPORT(name) STUB(name)
@imports@
STUB(cuEventElapsedTime)
]] @ONLY)

find_package(CUDAToolkit REQUIRED)
add_library(pto_test_driver SHARED driver.cpp ${CMAKE_CURRENT_BINARY_DIR}/stubs.c)
pto_own_target(pto_test_driver)
target_include_directories(pto_test_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(pto_test_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_dependencies(pto_tests pto_test_driver)
