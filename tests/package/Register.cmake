# Adds the tests that build this folder's project against pto.
set(run ${CMAKE_CURRENT_LIST_DIR}/run.sh)
set(toolchain -G${CMAKE_GENERATOR} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})

add_test(NAME package/archive COMMAND ${run} archive ${PROJECT_BINARY_DIR} ${toolchain})
# This compiles the library again, so it does without optimisation, LLVM and CUDA.
add_test(NAME package/git COMMAND ${run} git ${PROJECT_SOURCE_DIR} ${toolchain} -DPTO_WITH_CPU=OFF -DPTO_WITH_CUDA=OFF)
set_tests_properties(package/archive package/git PROPERTIES LABELS package TIMEOUT 1800)

# Puts the file in compile_commands.json, where clang-tidy looks.
add_library(pto_package_consumer OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/consumer.cpp)
pto_own_target(pto_package_consumer)
target_link_libraries(pto_package_consumer PRIVATE pto::pto)
