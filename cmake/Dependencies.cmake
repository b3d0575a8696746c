# What every build needs. Each back end finds its own.
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(Threads REQUIRED)
find_path(PTO_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(PTO_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
