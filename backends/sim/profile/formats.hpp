// The files that a profile can be written as.
#pragma once

#include <string>

#include <pto/sim.hpp>

namespace pto::jit::sim {

/// The Trace Event format, which Perfetto opens: a process for each core and a thread for each
/// pipe.
std::string trace_json(const pto::sim::Profile& profile);

/// One page with no script and no outside reference.
std::string report_html(const pto::sim::Profile& profile);

}  // namespace pto::jit::sim
