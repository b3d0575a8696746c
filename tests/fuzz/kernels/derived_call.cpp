#include "tests/fuzz/kernels/derived_call.hpp"

#include <algorithm>
#include <cmath>

#include <pto/core/error.hpp>

#include "jit/ir/signature.hpp"

namespace pto::fuzz {
namespace {

constexpr int kChanceOfAbsence = 20;

bool has_elements(const Parameter& parameter) {
  return parameter.role != Role::Scalar && !parameter.is_absent;
}

Parameter with_new_elements(Parameter tensor, Role role, Dice& dice) {
  tensor.role = role;
  tensor.contents = Contents::Smooth;
  tensor.is_frozen = false;
  tensor.seed = dice.bits();
  return tensor;
}

bool is_refused(const Call& call) {
  try {
    detail::traced_ir(*call.kernel);
    return false;
  } catch (const Error::Internal&) {
    throw;
  } catch (const Error&) {
    return true;
  }
}

Verdict verdict_on(const Run& failed, const Call& call, Verdict otherwise) {
  if (failed.is_faulty()) return Verdict::Wrong;
  if (failed.does_not_fit()) return Verdict::TooLarge;
  return is_refused(call) ? Verdict::Refused : otherwise;
}

std::vector<std::byte> gaps_of(Image image, DType dtype) {
  set_elements(image, dtype, [](std::size_t /*position*/) { return 0; });
  return std::move(image.bytes);
}

}  // namespace

DerivedCall derive(const Call& call, Op mode, Dice& dice) {
  DerivedCall derived{call};
  for (int position = 0; position < std::ssize(call.parameters); ++position) {
    const Parameter& own = call.parameters[position];
    if (!own.has_derivative()) continue;
    if (mode == Op::Vjp && own.is_written()) {
      derived.parameters[position] = with_new_elements(own, Role::In, dice);
      derived.images[position] = make_image(derived.parameters[position]);
      continue;
    }
    Parameter partner = with_new_elements(own, mode == Op::Vjp ? Role::Out : own.role, dice);
    if (!own.is_written()) {
      partner.is_optional = true;
      partner.is_absent |= dice.percent(kChanceOfAbsence);
    }
    if (!partner.is_absent) derived.partners[position] = static_cast<int>(derived.images.size());
    derived.images.push_back(make_image(partner));
    derived.parameters.push_back(std::move(partner));
  }
  if (std::ssize(derived.parameters) > jit::kMaxParameters)
    throw Halt{Verdict::TooLarge, "it has too many parameters"};
  derived.kernel = detail::derive_kernel(*call.kernel, mode, types_of(derived.parameters), {});
  return derived;
}

bool Tally::attempt(const std::function<void()>& check) {
  try {
    check();
    return true;
  } catch (const Halt& halt) {
    if (halt.verdict > worst_.verdict) worst_ = {halt.verdict, halt.what()};
    return false;
  }
}

State state_before(const Call& call) {
  State state(call.parameters.size());
  for (std::size_t k = 0; k < state.size(); ++k)
    if (has_elements(call.parameters[k]))
      state[k] = elements_of(call.images[k], call.parameters[k].dtype);
  return state;
}

State state_after(const Call& call, const Device& device, Verdict on_error) {
  Run result = run(call, device);
  if (!result.contents) throw Halt{Verdict::Wrong, "a byte outside every tensor has changed"};
  if (result.error) throw Halt{verdict_on(result, call, on_error), *result.error};
  Call after = call;
  for (std::size_t k = 0; k < call.images.size(); ++k) {
    const DType dtype = call.parameters[k].dtype;
    Image& image = after.images[k];
    if (image.bytes == (*result.contents)[k]) continue;
    image.bytes = std::move((*result.contents)[k]);
    if (!call.parameters[k].is_written() || gaps_of(image, dtype) != gaps_of(call.images[k], dtype))
      throw Halt{Verdict::Wrong, fmt::format("{} writes where it may not, in p{}",
                                             detail::kernel_name(*call.kernel), k + 1)};
  }
  return state_before(after);
}

double scale_of(const Elements& elements) {
  double scale = 0;
  for (const double element : elements)
    if (std::isfinite(element)) scale = std::max(scale, std::abs(element));
  return scale;
}

std::string name_of_element(const Call& call, std::size_t tensor, std::size_t element) {
  return fmt::format("element {} of p{} of {}", element, tensor + 1,
                     detail::kernel_name(*call.kernel));
}

}  // namespace pto::fuzz
