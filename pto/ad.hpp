// Derivatives, of functions of tiles inside a kernel and of whole kernels, in the namespace
// pto::ad.
#pragma once

#include <pto/ad/functions.hpp>
#include <pto/ad/kernels.hpp>
#include <pto/pto.hpp>
