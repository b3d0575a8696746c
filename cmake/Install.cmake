# The library, its headers, and the files that find_package(pto) reads.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/pto)
if(SKBUILD)
  set(skip_link NAMELINK_SKIP)
endif()

install(TARGETS pto EXPORT ptoTargets LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ${skip_link})
install(DIRECTORY pto DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} FILES_MATCHING PATTERN *.hpp PATTERN support EXCLUDE)
install(EXPORT ptoTargets NAMESPACE pto:: DESTINATION ${package_dir})
write_basic_package_version_file(ptoConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ptoConfig.cmake ${PROJECT_BINARY_DIR}/ptoConfigVersion.cmake DESTINATION ${package_dir})

# The portable component is a folder of programs to carry to a machine with no development packages.
set_property(TARGET pto APPEND PROPERTY INSTALL_RPATH $ORIGIN)
install(TARGETS pto LIBRARY DESTINATION lib COMPONENT portable EXCLUDE_FROM_ALL NAMELINK_SKIP)

# `cpack` makes an archive of what the first rules install.
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_FILE_NAME pto-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
