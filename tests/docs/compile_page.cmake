# Checks that every ```cpp block of PAGE compiles.
#
# A block that has `int main(` is a whole program. Any other may use all that prelude.hpp declares,
# and is the body of a function, unless a comment on the line above its fence says more:
#
#   <!-- given: Device device, Index i -->   These are the function's parameters.
#   <!-- at namespace scope -->              It holds declarations, which later blocks may use.
cmake_minimum_required(VERSION 3.22)

list(REMOVE_ITEM INCLUDES "" ${IMPLICIT_INCLUDES})
list(TRANSFORM INCLUDES PREPEND -I)

function(compile code)
  file(WRITE ${SOURCE} "${code}")
  execute_process(COMMAND ${COMPILER} -std=c++20 -fsyntax-only ${INCLUDES} ${SOURCE} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Moves all of `rest` up to the next `marker` into `taken`, drops the marker, and counts lines.
function(take_until marker taken)
  string(FIND "${rest}" "${marker}" end)
  if(end EQUAL -1)
    message(FATAL_ERROR "${PAGE}:${line}: this block is never closed")
  endif()
  string(SUBSTRING "${rest}" 0 ${end} text)
  string(LENGTH "${text}${marker}" length)
  string(SUBSTRING "${rest}" ${length} -1 rest)
  string(REGEX REPLACE "[^\n]" "" newlines "${text}${marker}")
  string(LENGTH "${newlines}" count)
  math(EXPR line "${line} + ${count}")
  set(${taken} "${text}" PARENT_SCOPE)
  set(rest "${rest}" PARENT_SCOPE)
  set(line ${line} PARENT_SCOPE)
endfunction()

file(READ ${PAGE} rest)
if(NOT rest MATCHES "```cpp\n")
  message(FATAL_ERROR "${PAGE} has no C++")
endif()

set(line 1)
set(headers "")
set(fragments "")
while(rest MATCHES "```cpp\n")
  take_until("```cpp\n" prose)
  set(origin "#line ${line} \"${PAGE}\"\n")
  take_until("```" code)
  if(code MATCHES "int main\\(")
    compile("${origin}${code}")
    continue()
  endif()

  string(REGEX MATCHALL "#include [^\n]*\n" included "${code}")
  string(APPEND headers ${included})
  string(REGEX REPLACE "#include [^\n]*" "" code "${code}")
  if(prose MATCHES "<!-- at namespace scope -->\n *$")
    string(APPEND fragments "${origin}${code}")
  else()
    set(parameters "")
    if(prose MATCHES "<!-- given: ([^\n]*) -->\n *$")
      set(parameters "${CMAKE_MATCH_1}")
    endif()
    string(APPEND fragments "void block_${line}(${parameters}) {\n${origin}${code}}\n")
  endif()
endwhile()

if(fragments)
  compile("#include \"${CMAKE_CURRENT_LIST_DIR}/prelude.hpp\"\n${headers}namespace page {\n${fragments}}\n")
endif()
