file(GLOB_RECURSE sources CONFIGURE_DEPENDS kernels/*.cpp)
target_sources(pto PRIVATE ${sources})

# Nearly all of these files' code runs only to be traced, once for each kernel.
set(tracing "/(forward|tangent|backward|tiled_product|scaled_product)\\.cpp")
set(tracers ${sources})
list(FILTER tracers INCLUDE REGEX ${tracing})
set_source_files_properties(${tracers} TARGET_DIRECTORY pto PROPERTIES
                            COMPILE_OPTIONS "-O0;-fvisibility=hidden")
# The others also check and launch, which -O2 makes no faster.
set(launchers ${sources})
list(FILTER launchers EXCLUDE REGEX ${tracing})
set_source_files_properties(${launchers} TARGET_DIRECTORY pto PROPERTIES
                            COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug,>>:-O1>")
