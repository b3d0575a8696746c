# Compiles mistakes.cpp with MISTAKE defined, and requires a short report that starts with WORDS.
cmake_minimum_required(VERSION 3.22)

set(most_lines 30)
list(FILTER INCLUDES EXCLUDE REGEX "^(/usr/include)?$")
list(TRANSFORM INCLUDES PREPEND -I)
set(ENV{LC_ALL} C)
execute_process(COMMAND ${COMPILER} -std=c++20 -fsyntax-only ${INCLUDES} -D${MISTAKE}
                        ${CMAKE_CURRENT_LIST_DIR}/mistakes.cpp
                RESULT_VARIABLE status OUTPUT_VARIABLE report ERROR_VARIABLE report)
message("${report}")
if(status EQUAL 0)
  message(FATAL_ERROR "The mistake compiled")
endif()

string(REGEX MATCH "error:[^\n]*" first_error "${report}")
foreach(word IN LISTS WORDS)
  string(FIND "${first_error}" "${word}" position)
  if(position EQUAL -1)
    message(SEND_ERROR "The first error lacks '${word}'")
  endif()
endforeach()

if(NOT report MATCHES "mistakes.cpp:[0-9]+:[0-9]+")
  message(SEND_ERROR "The report does not give the user's line")
endif()

string(REGEX MATCHALL "\n" line_ends "${report}")
list(LENGTH line_ends lines)
if(lines GREATER most_lines)
  message(SEND_ERROR "The report has ${lines} lines, and may have ${most_lines}")
endif()
