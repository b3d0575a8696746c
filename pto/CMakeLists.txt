file(GLOB sources CONFIGURE_DEPENDS kernels/*.cpp)
target_sources(pto PRIVATE ${sources})
