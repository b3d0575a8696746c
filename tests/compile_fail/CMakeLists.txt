# Each case is a block of mistakes.cpp, and the words that its first error must have.
set(includes "$<TARGET_PROPERTY:pto,INTERFACE_INCLUDE_DIRECTORIES>")
function(pto_add_compile_failure mistake)
  string(TOLOWER ${mistake} name)
  add_test(NAME compile_fail.${name}
           COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DINCLUDES=${includes}" -DMISTAKE=${mistake}
                   "-DWORDS=${ARGN}" -P ${CMAKE_CURRENT_SOURCE_DIR}/check_error.cmake)
  set_tests_properties(compile_fail.${name} PROPERTIES LABELS compile_fail)
endfunction()

pto_add_compile_failure(HIDDEN_BROADCAST "[64, 64]" "[64, 1]" "row_expand_sub")
pto_add_compile_failure(UNEQUAL_SHAPES "[8, 16]" "[8, 32]" "equal shapes")
pto_add_compile_failure(UNEQUAL_NAMES "[1, V]" "[1, N]")
pto_add_compile_failure(MIXED_TYPES "FP32" "BF16" "cast")
pto_add_compile_failure(FRACTION_WITH_INTEGERS "floating-point" "INT32")
pto_add_compile_failure(SMALL_SCRATCH "[8, 1]" "[8, 64]" "scratch")
pto_add_compile_failure(INNER_EXTENTS "[64, 16]" "[32, 64]" "inner extents")
pto_add_compile_failure(NAMED_PRODUCT "[64, V]" "fixed extents")
pto_add_compile_failure(STORE_TO_INPUT "an In tensor cannot be written" "Out")
pto_add_compile_failure(ATOMIC_ADD_TO_OUTPUT "atomic_add" "InOut")
pto_add_compile_failure(NATIVE_IF "when()")
pto_add_compile_failure(ARGUMENT_COUNT "takes 2 arguments" "not 1")
pto_add_compile_failure(ARGUMENT_TYPE "argument 1" "FP16" "FP32")

# With no mistake selected the file is valid, so each failure is due to its own block.
add_library(pto_test_no_mistake OBJECT mistakes.cpp)
pto_own_target(pto_test_no_mistake)
target_compile_options(pto_test_no_mistake PRIVATE -O0)
target_link_libraries(pto_test_no_mistake PRIVATE pto::pto)
