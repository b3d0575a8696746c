# Requires that LIBRARY exports only pto's names, so that its LLVM cannot meet another copy.
cmake_minimum_required(VERSION 3.22)

execute_process(COMMAND ${NM} --dynamic --defined-only --portability ${LIBRARY}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" symbols "${symbols}")
if(NOT symbols)
  message(FATAL_ERROR "${LIBRARY} exports nothing")
endif()
list(FILTER symbols EXCLUDE REGEX "^_Z(T[ISV])?NK?3pto")
if(symbols)
  message(FATAL_ERROR "Foreign symbols are exported: ${symbols}")
endif()
