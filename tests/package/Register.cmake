# Adds the tests that build this folder's project against pto.
set(scratch ${PROJECT_BINARY_DIR}/package)
set(build_consumer --build-generator ${CMAKE_GENERATOR} --build-noclean
                   --build-options -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS})

add_test(NAME package/clean COMMAND ${CMAKE_COMMAND} -E rm -rf ${scratch})
add_test(NAME package/install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${scratch}/prefix)
add_test(NAME package/find_package
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_LIST_DIR} ${scratch}/find_package
          ${build_consumer} -DCMAKE_PREFIX_PATH=${scratch}/prefix --test-command consumer)
add_test(NAME package/subproject
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_LIST_DIR} ${scratch}/subproject
          --build-target consumer_code ${build_consumer} -DPTO_SOURCES=${PROJECT_SOURCE_DIR}
          -DPTO_WITH_CPU=${PTO_WITH_CPU} -DPTO_WITH_CUDA=${PTO_WITH_CUDA} -DLLVM_DIR=${LLVM_DIR})

set_tests_properties(package/clean PROPERTIES FIXTURES_SETUP package_scratch)
set_tests_properties(package/install package/subproject PROPERTIES FIXTURES_REQUIRED package_scratch)
set_tests_properties(package/install PROPERTIES FIXTURES_SETUP package_prefix)
set_tests_properties(package/find_package PROPERTIES
  FIXTURES_REQUIRED package_prefix ENVIRONMENT PTO_CACHE_DIR=${scratch}/cache)

# Puts the file in compile_commands.json, where clang-tidy looks.
add_library(pto_package_consumer OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/consumer.cpp)
pto_own_target(pto_package_consumer)
target_link_libraries(pto_package_consumer PRIVATE pto::pto)
