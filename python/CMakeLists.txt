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
target_link_libraries(pto_python PRIVATE pto::pto fmt::fmt ${CMAKE_DL_LIBS})

# The headers that pto_tile.load compiles with. `cmake --install --component python_headers` puts
# them alone in a package's folder.
get_target_property(boost_dir Boost::headers INTERFACE_INCLUDE_DIRECTORIES)
set(third_party ${CMAKE_INSTALL_INCLUDEDIR}/third_party)
if(NOT SKBUILD)
  set(component COMPONENT python_headers EXCLUDE_FROM_ALL)
  install(DIRECTORY ../pto DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${component}
          FILES_MATCHING PATTERN *.hpp PATTERN support EXCLUDE)
endif()
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${component})
install(DIRECTORY ${boost_dir}/boost/hana DESTINATION ${third_party}/boost ${component}
        PATTERN ext EXCLUDE PATTERN experimental EXCLUDE)
install(FILES ${PTO_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${third_party}/dlpack ${component})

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

# These are the libraries that pto needs and that manylinux does not promise.
get_target_property(fmt_type fmt::fmt TYPE)
if(fmt_type STREQUAL SHARED_LIBRARY)
  install(FILES $<TARGET_FILE:fmt::fmt> DESTINATION ${CMAKE_INSTALL_LIBDIR} RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt>)
endif()
# auditwheel would give its own copy another name, and then pto's threads would compete with
# PyTorch's. Under this one, a process has whichever it loads first.
if(PTO_WITH_CPU AND OpenMP_gomp_LIBRARY)
  file(REAL_PATH ${OpenMP_gomp_LIBRARY} gomp)
  install(FILES ${gomp} DESTINATION ${CMAKE_INSTALL_LIBDIR} RENAME libgomp.so.1)
endif()
