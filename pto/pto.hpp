// The tile language and its host API.
#pragma once

#include <pto/autotune.hpp>
#include <pto/core/error.hpp>
#include <pto/host/device.hpp>
#include <pto/host/dlpack.hpp>
#include <pto/host/tensor.hpp>
#include <pto/lang/kernel.hpp>
#include <pto/lang/vocabulary.hpp>
