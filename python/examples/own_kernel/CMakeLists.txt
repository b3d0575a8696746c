cmake_minimum_required(VERSION 3.22)
project(own_kernel LANGUAGES CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(pto 0.1 REQUIRED)

nanobind_add_module(own_kernel kernels.cpp)
target_link_libraries(own_kernel PRIVATE pto::pto)

# The library is in the pto_tile package, which is installed beside this module.
set_target_properties(own_kernel PROPERTIES INSTALL_RPATH $ORIGIN/pto_tile/lib)
install(TARGETS own_kernel LIBRARY DESTINATION .)
