file(GLOB sources CONFIGURE_DEPENDS kernels/*.cpp)
target_sources(pto PRIVATE ${sources})

# These only trace, once for each kernel, and instantiate the language for many tile sizes.
set_source_files_properties(kernels/flash_attention.cpp kernels/tiled_product.cpp TARGET_DIRECTORY pto
                            PROPERTIES COMPILE_OPTIONS "-O0;-fvisibility=hidden")
