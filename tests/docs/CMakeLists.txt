# Compiles the C++ on each page of the manual; compile_page.cmake has the rules.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  file(STRINGS ${page} fences REGEX "```cpp")
  if(NOT fences)
    continue()
  endif()
  cmake_path(GET page STEM name)
  add_test(NAME docs/${name}
           COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DSOURCE=${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp
                   -DCOMPILER=${CMAKE_CXX_COMPILER}
                   "-DINCLUDES=$<TARGET_PROPERTY:pto,INTERFACE_INCLUDE_DIRECTORIES>"
                   "-DIMPLICIT_INCLUDES=${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES}"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/compile_page.cmake)
  set_tests_properties(docs/${name} PROPERTIES LABELS docs)
endforeach()

add_test(NAME docs/links COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_links.cmake)
set_tests_properties(docs/links PROPERTIES LABELS docs)
