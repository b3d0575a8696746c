// Exits with 0 if all passed, 1 on a failure, and 77 if no device test could really run.
#define CATCH_CONFIG_RUNNER
#include <exception>
#include <iostream>

#include "tests/support/catch.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/system.hpp"

#if PTO_CATCH_VERSION == 3
#include <catch2/catch_session.hpp>
using Catch::Clara::Opt;
#else
using Catch::clara::Opt;
#endif

int main(int argc, char** argv) try {
  constexpr int kSkipped = 77;
  std::string device;
  std::string cache;
  Catch::Session session;
  session.cli(session.cli() |
              Opt(device, "name")["--device"]("test this device, not every available one") |
              Opt(cache, "folder")["--cache"]("keep compiled kernels here, not in a new folder"));
  if (session.applyCommandLine(argc, argv) != 0) return 1;

  const pto::test::TemporaryFolder private_cache;
  const pto::test::ScopedVariable cache_folder{"PTO_CACHE_DIR",
                                               cache.empty() ? private_cache.path() : cache};
  pto::test::select_devices(device);
  const bool failed = session.run() != 0;
  const bool skipped = pto::test::report_skips();
  if (failed) return 1;
  return skipped ? kSkipped : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
