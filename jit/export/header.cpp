#include "jit/export/header.hpp"

#include <cctype>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/ranges.h>

#include "jit/export/c_types.hpp"
#include "jit/export/embedded.hpp"
#include "jit/export/schedule.hpp"

namespace pto::jit {
namespace {

constexpr std::string_view kRoles[] = {"Scalar", "In", "Out", "InOut"};

/// Names and messages are the user's, so nothing in them may end the literal or a comment around
/// it, or be taken for a placeholder of the function's name.
std::string literal(std::string_view text) {
  std::string escaped;
  for (const unsigned char c : text) {
    const bool is_plain =
        std::isprint(c) != 0 && std::string_view{"\"\\?*"}.find(c) == std::string_view::npos &&
        !(c == 'E' && escaped.ends_with("NAM")) && !(c == '_' && escaped.ends_with("pto"));
    escaped += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return '"' + escaped + '"';
}

std::string enumerator(DType dtype) {
  return fmt::format("PTO_{}", dtype == DType::Bool ? "BOOL" : name_of(dtype));
}

class EntryWriter {
 public:
  EntryWriter(const Declarations& kernel, const Binding& example)
      : kernel_(kernel), signature_(*kernel.signature), example_(example) {}

  std::string write(const ExportedCode& code) {
    for (int position = 0; position < std::ssize(signature_.parameters); ++position) {
      if (!parameter(position).is_tensor())
        bind_scalar(position);
      else if (is_present(position))
        bind_tensor(position);
      else
        bind_absent(position);
    }
    return fmt::format(
        "static inline pto_status NAME({}{}\n    pto_error* error) {{\n"
        "  int64_t words[NAME_word_count] = {{0}};\n{}"
        "  NAME_append_extents(words);\n  return NAME_run({}words, error);\n}}\n",
        code.leading_parameters, parameters_, body_, code.leading_arguments);
  }

 private:
  [[nodiscard]] const Parameter& parameter(int position) const {
    return signature_.parameters[position];
  }

  [[nodiscard]] bool is_present(int position) const {
    const Parameter& tensor = parameter(position);
    return tensor.is_tensor() &&
           (!tensor.is_optional || example_.words[tensor.presence_word()] != 0);
  }

  static std::string name(int position) { return fmt::format("argument{}", position + 1); }

  void declare(int position, std::string_view type, const std::string& declared) {
    parameters_ += fmt::format("\n    {} {},  /* {} */", type, name(position), literal(declared));
  }

  void assign(int word, const std::string& value) {
    body_ += fmt::format("  words[{}] = {};\n", word, value);
  }

  /// `shown` fills the `{}`s of `rule`.
  void require(int position, const std::string& condition, const std::string& rule,
               const std::string& shown = "0, 0") {
    const std::string message = describe_pattern(
        signature_.kernel, Site{"launch"}, signature_.argument_name(position) + " " + rule, 2);
    body_ += fmt::format("  if (!({}))\n    return NAME_fail(error, PTO_BAD_ARGUMENT, {}, {});\n",
                         condition, literal(message), shown);
  }

  void bind_scalar(int position) {
    const Parameter& scalar = parameter(position);
    declare(position, c_type(scalar.dtype),
            fmt::format("Scalar<{}>{}", name_of(scalar.dtype),
                        is_narrow_float(scalar.dtype) ? ", as bits" : ""));
    body_ += fmt::format("  memcpy(&words[{0}], &{1}, sizeof {1});\n", scalar.word, name(position));
  }

  void bind_absent(int position) {
    declare(position, "const pto_tensor*", "absent");
    require(position, name(position) + " == NULL", "is present, but was exported as absent");
  }

  void bind_tensor(int position) {
    const Parameter& tensor = parameter(position);
    const std::string given = name(position);
    const std::string type =
        fmt::format("{} {}", name_of(tensor.dtype), signature_.to_string(tensor.extents));
    declare(position, "const pto_tensor*",
            fmt::format("{} {}", kRoles[static_cast<int>(tensor.role)], type));
    require(position, given + " != NULL", "is absent");
    require(position, fmt::format("{}->dtype == {}", given, enumerator(tensor.dtype)),
            "has another element type than " + type);
    require(position, fmt::format("{}->rank == {}", given, tensor.rank()),
            "has rank {}, but the kernel takes " + type, given + "->rank, 0");
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      bind_extent(position, axis);
      bind_stride(position, axis);
    }
    require(position, fmt::format("NAME_is_countable({})", given), "has too many elements");
    bind_pointer(position);
    if (tensor.is_optional) assign(tensor.presence_word(), "1");
    check_overlaps(position);
  }

  void bind_extent(int position, int axis) {
    const Size wanted = parameter(position).extents[axis];
    const std::string size = fmt::format("{}->shape[{}]", name(position), axis);
    const std::string has = fmt::format("has the size {{}} in dimension {}, but ", axis);
    if (!wanted.is_named() || is_bound_[wanted.dim]) {
      const std::string expected =
          wanted.is_named() ? fmt::format("words[{}]", wanted.dim) : std::to_string(wanted.number);
      require(position, size + " == " + expected, has + "must have {}", size + ", " + expected);
      return;
    }
    is_bound_[wanted.dim] = true;
    const Facts& facts = kernel_.words[wanted.dim];
    require(position, fmt::format("{0} >= 0 && {0} <= {1}", size, facts.high),
            has + fmt::format("was exported for 0 to {}", facts.high), size + ", 0");
    require_multiple(position, size, facts, has);
    assign(wanted.dim, size);
  }

  void bind_stride(int position, int axis) {
    const int word = parameter(position).stride_word(axis);
    const std::string stride = fmt::format("{}->strides[{}]", name(position), axis);
    const std::string has = fmt::format("has the stride {{}} in dimension {}, but ", axis);
    if (kernel_.words[word].high == 1)
      require(position, stride + " == 1", has + "was exported for 1", stride + ", 0");
    require_multiple(position, stride, kernel_.words[word], has);
    assign(word, stride);
  }

  void require_multiple(int position, const std::string& value, const Facts& facts,
                        const std::string& has) {
    if (const int factor = 1 << facts.zero_bits; factor > 1)
      require(position, fmt::format("{} % {} == 0", value, factor),
              has + fmt::format("was exported for multiples of {}", factor), value + ", 0");
  }

  void bind_pointer(int position) {
    const std::string given = name(position);
    const std::string address = fmt::format("(int64_t)(intptr_t){}->data", given);
    const int alignment =
        std::max(kernel_.tensors[position].alignment, bytes_of(parameter(position).dtype));
    require(position, fmt::format("{0}->data != NULL || NAME_is_empty({0})", given),
            "has elements, but its pointer is null");
    require(position, fmt::format("{} % {} == 0", address, alignment),
            fmt::format("starts {{}} bytes past a multiple of {}, which it was exported for",
                        alignment),
            fmt::format("{} % {}, 0", address, alignment));
    assign(parameter(position).word, address);
  }

  void check_overlaps(int position) {
    const Parameter& tensor = parameter(position);
    if (tensor.is_output())
      require(position, fmt::format("!NAME_may_repeat({})", name(position)),
              "is an output whose elements overlap, as a broadcast's do");
    for (int earlier = 0; earlier < position; ++earlier) {
      if (!is_present(earlier) || !(tensor.is_output() || parameter(earlier).is_output())) continue;
      const std::string other = signature_.argument_name(earlier);
      if (example_.storage[earlier] == example_.storage[position])
        require(position, fmt::format("NAME_is_same_view({}, {})", name(position), name(earlier)),
                "was exported as the very same view as " + other + ", and is not");
      else
        require(
            position,
            fmt::format("NAME_lie_apart({}, {}, {}, {})", name(position), bytes_of(tensor.dtype),
                        name(earlier), bytes_of(parameter(earlier).dtype)),
            "reaches into the memory of " + other + ", but they were exported apart");
    }
  }

  const Declarations& kernel_;
  const Signature& signature_;
  const Binding& example_;
  std::array<bool, kMaxDims> is_bound_ = {};
  std::string parameters_;
  std::string body_;
};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  boost::algorithm::replace_all(text, from, to);
  return text;
}

std::string list_faults(std::span<const FaultTable> stages) {
  std::string tables;
  std::vector<std::string> names;
  for (const FaultTable& faults : stages) {
    names.push_back(fmt::format("NAME_stage{}_faults", names.size()));
    tables += fmt::format("static const char* const {}[] = {{\n", names.back());
    for (const std::string& pattern : faults.patterns())
      tables += "    " + literal(pattern) + ",\n";
    tables += "    NULL};\n";
  }
  return fmt::format("{}static const char* const* const NAME_faults[] = {{{}}};\n", tables,
                     fmt::join(names, ", "));
}

}  // namespace

std::string write_header(const std::string& name, const Declarations& kernel,
                         const Binding& example, const Stages& stages, const ExportedCode& code) {
  const std::string text = fmt::format(
      "/* The kernel {}, exported by pto. It goes with NAME{}, and its entry is at the end. */\n"
      "#ifndef NAME_included\n#define NAME_included\n\n{}\n{}\n{}\n{}\n{}\n#endif\n",
      literal(kernel.signature->kernel), code.extension, kExportSupport, write_schedule(stages),
      list_faults(code.faults), code.launcher, EntryWriter{kernel, example}.write(code));
  // What the JIT shares takes the function's name too, since it may differ between two headers.
  return replaced(replaced(text, "pto_launch_", "NAME_launch_"), "NAME", name);
}

}  // namespace pto::jit
