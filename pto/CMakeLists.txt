file(GLOB_RECURSE sources CONFIGURE_DEPENDS kernels/*.cpp)
target_sources(pto PRIVATE ${sources})

# These only trace, once for each kernel, and instantiate the language for many tile sizes.
set_source_files_properties(kernels/support/flash_attention.cpp kernels/support/tiled_product.cpp
                            kernels/support/scaled_product.cpp
                            TARGET_DIRECTORY pto PROPERTIES COMPILE_OPTIONS "-O0;-fvisibility=hidden")
# The others also launch, which -O2 makes no faster.
set(launchers ${sources})
list(FILTER launchers EXCLUDE REGEX "(flash_attention|tiled_product|scaled_product)\\.cpp")
set_source_files_properties(${launchers} TARGET_DIRECTORY pto PROPERTIES
                            COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug,>>:-O1>")
