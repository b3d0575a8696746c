# Runs the examples under CTest. Each checks its own numbers.

function(pto_add_example_test name)
  add_test(NAME example/${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set_tests_properties(example/${name} PROPERTIES
    LABELS example
    ENVIRONMENT PTO_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
    SKIP_REGULAR_EXPRESSION "'cuda' is not available")
endfunction()

# Requires both the exit status and the message.
function(pto_add_ce_hvp_refusal name status message)
  pto_add_example_test(ce_hvp/refuses_${name}
    sh -c "\"$@\" || echo \"status $?\"" sh $<TARGET_FILE:pto_example_ce_hvp> ${ARGN})
  set_tests_properties(example/ce_hvp/refuses_${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${message}.*status ${status}\n" FIXTURES_REQUIRED ce_hvp_files)
endfunction()

# Runs the command on the files, with any further arguments, and checks the file that it writes.
function(pto_add_ce_hvp_files_test name device)
  set(result ${name}_${device}.npy)
  pto_add_example_test(ce_hvp/${name}/${device}
    pto_example_ce_hvp --device ${device} ${files} --labels labels.npy --shift --out ${result} ${ARGN})
  pto_add_example_test(ce_hvp/${name}_result/${device} pto_ce_hvp_files ${device} ${result})
  set_tests_properties(example/ce_hvp/${name}/${device} PROPERTIES
    FIXTURES_REQUIRED ce_hvp_files FIXTURES_SETUP ${result})
  set_tests_properties(example/ce_hvp/${name}_result/${device} PROPERTIES FIXTURES_REQUIRED ${result})
endfunction()

add_executable(pto_ce_hvp_files ce_hvp_files.cpp)
pto_own_target(pto_ce_hvp_files)
target_link_libraries(pto_ce_hvp_files PRIVATE pto::pto)
pto_add_example_test(ce_hvp/write_files pto_ce_hvp_files)
set_tests_properties(example/ce_hvp/write_files PROPERTIES FIXTURES_SETUP ce_hvp_files)

set(files --logits logits.npy --tangent tangent.npy)
set(losses cross-entropy soft-capped z-loss focal entropy reverse-kl brier)
foreach(device IN LISTS PTO_DEVICES)
  foreach(program IN LISTS lesson_programs ITEMS gallery)
    pto_add_example_test(${program}/${device} pto_example_${program} --device ${device})
  endforeach()

  set(ce_hvp pto_example_ce_hvp --device ${device})
  set(dtypes fp32 fp16 bf16)
  if(device STREQUAL sim)
    pto_add_ce_hvp_refusal(fp64/sim 1 "has no FP64 tiles" --device sim --rows 2 --vocab 9 --dtype fp64)
  else()
    list(APPEND dtypes fp64)
  endif()
  foreach(dtype IN LISTS dtypes)
    pto_add_example_test(ce_hvp/${dtype}/${device}
      ${ce_hvp} --rows 9 --vocab 1001 --dtype ${dtype} --shift --ignore-fraction 0.3)
    pto_add_example_test(ce_hvp/derived_${dtype}/${device}
      ${ce_hvp} --loss reverse-kl --rows 9 --vocab 1001 --dtype ${dtype} --shift --ignore-fraction 0.3)
  endforeach()
  # With few classes, the terms that only the label has are too large to pass for rounding.
  foreach(loss IN LISTS losses)
    pto_add_example_test(ce_hvp/${loss}/${device} ${ce_hvp} --loss ${loss} --rows 9 --vocab 11 --shift --ignore-index 3)
  endforeach()
  pto_add_example_test(ce_hvp/all_ignored/${device} ${ce_hvp} --rows 3 --vocab 1 --ignore-index 0)
  pto_add_example_test(ce_hvp/derived_all_ignored/${device} ${ce_hvp} --loss focal --rows 3 --vocab 1 --ignore-index 0)

  # The files hold FP64.
  if(fp64 IN_LIST dtypes)
    pto_add_ce_hvp_files_test(files ${device})
    pto_add_ce_hvp_files_test(derived_files ${device} --loss cross-entropy)
  endif()

  pto_add_ce_hvp_refusal(stray_label/${device} 1 "label -100 at position 2 of sequence 0"
    --device ${device} ${files} --labels labels.npy --ignore-index -1 --dtype fp32)
endforeach()

pto_add_example_test(ce_hvp/defaults pto_example_ce_hvp --device ref)
pto_add_example_test(ce_hvp/help pto_example_ce_hvp --help)
pto_add_ce_hvp_refusal(unknown_device 1 "'tpu' is not available" --device tpu)
pto_add_ce_hvp_refusal(unknown_dtype 2 "--dtype.*int8" --dtype int8)
list(JOIN losses , known_losses)
pto_add_ce_hvp_refusal(unknown_loss 2 "--loss.*hinge.*${known_losses}" --loss hinge)
pto_add_ce_hvp_refusal(derived_stray_label 1 "label -100, for row 2 of the logits"
  --loss entropy ${files} --labels labels.npy --ignore-index -1)
pto_add_ce_hvp_refusal(no_rows 2 "--rows.*not in range" --rows 0)
pto_add_ce_hvp_refusal(too_large 1 "needs .* GB, but ref has only" --device ref --rows 2000000000 --vocab 2000000000)
pto_add_ce_hvp_refusal(missing_labels 2 "--logits requires --labels" ${files})
pto_add_ce_hvp_refusal(missing_file 2 "does not exist: absent.npy" ${files} --labels absent.npy)
pto_add_ce_hvp_refusal(other_format 1 "cannot read .*CMakeLists.txt" ${files} --labels ${CMAKE_CURRENT_LIST_FILE})
pto_add_ce_hvp_refusal(narrowing 1 "huge.npy is 100000, which does not fit FP16"
  --logits logits.npy --tangent huge.npy --labels labels.npy --shift --dtype fp16)
pto_add_ce_hvp_refusal(not_a_number 1 "result is not finite" ${files} --labels labels.npy)
pto_add_ce_hvp_refusal(wrong_shape 1 "shape .2, 3, 2., but the logits call for .2, 3." ${files} --labels tangent.npy)
