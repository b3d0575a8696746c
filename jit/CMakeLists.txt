file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(pto PRIVATE ${sources})
target_include_directories(pto SYSTEM PRIVATE ${PTO_XXHASH_INCLUDE_DIR})
target_link_libraries(pto PRIVATE nlohmann_json::nlohmann_json)

pto_embed(export/support.h export/embedded.hpp pto::jit kExportSupport)
set_property(SOURCE export/header.cpp TARGET_DIRECTORY pto PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})
