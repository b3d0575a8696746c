// A tile that is the right factor of one product, and transposed that of another, lies the same way
// in shared memory for both. So it is loaded once, and the second product `transposes_right`.
#pragma once

#include "jit/ir/program.hpp"

namespace pto::jit::cuda {

Program share_panels(const Program& planned);

}  // namespace pto::jit::cuda
