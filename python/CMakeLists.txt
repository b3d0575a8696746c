# The extension of the pto_tile package. pip installs it, with the library and its headers, inside
# the package's folder.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(pto_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS)
pto_add_folders(pto_python src/*.cpp)
pto_own_target(pto_python)
set_target_properties(pto_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
target_compile_definitions(pto_python PRIVATE PTO_VERSION="${PROJECT_VERSION}")
target_include_directories(pto_python PRIVATE include)
target_link_libraries(pto_python PRIVATE pto::pto fmt::fmt)

if(NOT SKBUILD)
  # Here the targets exist for clang-tidy and editors, which read compile_commands.json.
  set_target_properties(pto_python PROPERTIES EXCLUDE_FROM_ALL ON)
  add_library(pto_python_example OBJECT EXCLUDE_FROM_ALL examples/own_kernel/kernels.cpp)
  pto_own_target(pto_python_example)
  target_include_directories(pto_python_example PRIVATE include)
  target_include_directories(pto_python_example SYSTEM PRIVATE ${NB_DIR}/include ${Python_INCLUDE_DIRS})
  target_link_libraries(pto_python_example PRIVATE pto::pto)
  return()
endif()

install(TARGETS pto_python LIBRARY DESTINATION .)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# Of the libraries that pto needs, {fmt} alone is often missing, or of another version, where a wheel
# is installed.
get_target_property(fmt_type fmt::fmt TYPE)
if(fmt_type STREQUAL SHARED_LIBRARY)
  install(FILES $<TARGET_FILE:fmt::fmt> DESTINATION ${CMAKE_INSTALL_LIBDIR} RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt>)
endif()
