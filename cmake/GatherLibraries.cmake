# Runs at install time: copies into the portable folder the shared libraries that its programs need.
get_filename_component(root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
file(GLOB programs LIST_DIRECTORIES false "${root}/bin/*")
file(GLOB own_libraries "${root}/lib/libpto.so.*")

# The C and C++ run times must match the machine, and NVIDIA's libraries must match its driver.
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${programs}
  LIBRARIES ${own_libraries}
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|stdc\\+\\+|gcc_s|cuda|nvrtc|pto)\\.so")

foreach(library IN LISTS libraries)
  get_filename_component(name "${library}" NAME)
  message(STATUS "Installing: ${root}/lib/${name}")
  file(COPY_FILE "${library}" "${root}/lib/${name}" ONLY_IF_DIFFERENT)
endforeach()
