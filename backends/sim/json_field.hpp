// A place in a JSON document that knows its own name, so that every complaint can give it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <pto/core/error.hpp>

namespace pto::jit::sim {

using Json = nlohmann::ordered_json;

class JsonField {
 public:
  explicit JsonField(const Json& value, std::string path = {}, std::string key = {})
      : value_(&value), path_(std::move(path)), key_(std::move(key)) {}

  [[nodiscard]] const Json& json() const { return *value_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& key() const { return key_; }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw Error{path_.empty() ? fmt::format("the file {}", problem)
                              : fmt::format("the field '{}' {}", path_, problem)};
  }

  void require(bool holds, std::string_view wanted) const {
    if (!holds)
      refuse(fmt::format("must be {}, not {}", wanted,
                         value_->is_structured() ? value_->type_name() : value_->dump()));
  }

  JsonField operator[](const std::string& key) const {
    require(value_->is_object(), "an object");
    if (!value_->contains(key)) child(*value_, key).refuse("is missing");
    return child(value_->at(key), key);
  }

  /// Requires an object whose every key is one of `known`.
  template <class Names = std::initializer_list<std::string_view>>
  void allow_only(const Names& known) const {
    require(value_->is_object(), "an object");
    for (const auto& [key, value] : value_->items())
      if (std::ranges::find(known, key) == known.end())
        child(value, key)
            .refuse(fmt::format("is not known; choose from {}", fmt::join(known, ", ")));
  }

  template <class Names>
  [[nodiscard]] std::vector<JsonField> members(const Names& known) const {
    allow_only(known);
    std::vector<JsonField> all;
    for (const auto& [key, value] : value_->items()) all.push_back(child(value, key));
    return all;
  }

  [[nodiscard]] std::vector<JsonField> elements() const {
    require(value_->is_array(), "an array");
    std::vector<JsonField> all;
    for (const Json& element : *value_) all.push_back(child(element, std::to_string(all.size())));
    return all;
  }

  [[nodiscard]] std::string text() const {
    require(value_->is_string(), "a string");
    return value_->get<std::string>();
  }

  /// Which of `names` this string is.
  [[nodiscard]] int choice(std::span<const std::string_view> names) const {
    const auto found = std::ranges::find(names, text());
    require(found != names.end(), fmt::format("one of {}", fmt::join(names, ", ")));
    return static_cast<int>(found - names.begin());
  }

  [[nodiscard]] double number(double low, double high) const {
    require(value_->is_number() && value_->get<double>() >= low && value_->get<double>() <= high,
            fmt::format("a number from {} to {}", low, high));
    return value_->get<double>();
  }

  [[nodiscard]] std::int64_t integer(std::int64_t low, std::int64_t high) const {
    require(value_->is_number_integer() && value_->get<std::int64_t>() >= low &&
                value_->get<std::int64_t>() <= high,
            fmt::format("an integer from {} to {}", low, high));
    return value_->get<std::int64_t>();
  }

 private:
  [[nodiscard]] JsonField child(const Json& value, const std::string& key) const {
    return JsonField{value, path_.empty() ? key : path_ + "." + key, key};
  }

  const Json* value_;
  std::string path_, key_;
};

}  // namespace pto::jit::sim
