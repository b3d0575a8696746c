#include "jit/derivatives/partners.hpp"

namespace pto::jit {

/// Appended parameters bind no new extent, so the original's words keep their numbers.
Partners::Partners(const Program& original, std::shared_ptr<const Signature> signature,
                   std::span<const Facts> words, bool of_inputs_only)
    : declarations_(original) {
  declarations_.words.resize(signature->word_count);
  const std::vector<Parameter>& parameters = original.signature->parameters;
  for (int tensor = 0; tensor < std::ssize(parameters); ++tensor) {
    const Parameter& own = parameters[tensor];
    if (!own.is_tensor() || !is_float(own.dtype) || (of_inputs_only && own.is_output())) continue;
    const auto index = static_cast<int>(declarations_.tensors.size());
    const Parameter& partner = signature->parameters[index];
    declarations_.tensors.push_back({.dtype = own.dtype, .written = partner.is_output()});
    if (partner.is_optional)
      declarations_.words[partner.presence_word()] = words[partner.presence_word()];
    if (!partner.is_optional || words[partner.presence_word()].high != 0) present_[tensor] = index;
  }
  declarations_.signature = std::move(signature);
}

}  // namespace pto::jit
