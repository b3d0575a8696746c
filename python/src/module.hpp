// The parts of pto_tile._native. A library function there takes its inputs, options, outputs and
// backend, in that order, and allocates nothing.
#pragma once

#include <nanobind/nanobind.h>

namespace pto_tile {

void define_losses(nanobind::module_& module);
void define_head(nanobind::module_& module);
void define_layers(nanobind::module_& module);
void define_products(nanobind::module_& module);
void define_attention(nanobind::module_& module);
void define_derivatives(nanobind::module_& module);
void define_pytorch_test(nanobind::module_& module);
void define_results(nanobind::module_& module);
void define_user_launch(nanobind::module_& module);
void define_loading(nanobind::module_& module);

}  // namespace pto_tile
