// Every operation on tiles and scalars.
#pragma once

#include <pto/lang/accumulate.hpp>
#include <pto/lang/control.hpp>
#include <pto/lang/elementwise.hpp>
#include <pto/lang/make.hpp>
#include <pto/lang/matmul.hpp>
#include <pto/lang/matmul_forms.hpp>
#include <pto/lang/memory.hpp>
#include <pto/lang/order.hpp>
#include <pto/lang/patterns.hpp>
#include <pto/lang/reduce.hpp>
#include <pto/lang/regions.hpp>
#include <pto/lang/rounding.hpp>
#include <pto/lang/scan.hpp>
#include <pto/lang/shape.hpp>
#include <pto/lang/spellings.hpp>
#include <pto/lang/tensor_indexing.hpp>
#include <pto/lang/tile_indexing.hpp>
#include <pto/lang/yielding_functions.hpp>
