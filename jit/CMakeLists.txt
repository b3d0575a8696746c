pto_add_folders(pto *.cpp)
target_include_directories(pto PRIVATE ${PROJECT_BINARY_DIR})
target_include_directories(pto SYSTEM PRIVATE ${PTO_XXHASH_INCLUDE_DIR})
target_link_libraries(pto PRIVATE nlohmann_json::nlohmann_json)

pto_embed(export/embedded.hpp pto::jit kExportSupport export/support.h)
pto_embed(export/embedded_floats.hpp pto::jit kExportFloats export/host_floats.h)
pto_embed(export/embedded_temporaries.hpp pto::jit kExportTemporaries export/temporaries.h)
