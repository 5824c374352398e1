// The handlers that put given values in the place of draws.
#pragma once

#include <map>
#include <variant>

#include "aleator/stochastic/site.h"

namespace aleator {

// By the name of a draw: the value of every draw of that name, or the values of its successive
// draws.
using Substitutes = std::map<std::string, std::variant<at::Tensor, std::vector<at::Tensor>>>;

// What `Condition` and `Intervene` share. A draw that an inner handler has given a value keeps it.
class Substitution : public Handler {
 public:
  at::Tensor handle(const Site& site) final;
  // Throws if a name was never drawn, or if a list has values left.
  void finish() final;
  bool only_changes_sites() const final { return true; }

 protected:
  // Keeps the `values`. `operation` is for errors. Throws if a value is undefined.
  Substitution(const char* operation, Substitutes values);

  // Returns the site that stands in for a draw which has this `value`.
  virtual Site substituted(const Site& draw, const at::Tensor& value) const = 0;

 private:
  const char* operation_;
  Substitutes values_;
  std::map<std::string, size_t> drawn_;
};

// The handler of `Graph::condition`.
class Condition final : public Substitution {
 public:
  // Makes each draw that `values` names evidence of its value.
  explicit Condition(Substitutes values) : Substitution("condition", std::move(values)) {}

 private:
  Site substituted(const Site& draw, const at::Tensor& value) const override {
    return draw.observed(value);
  }
};

// The handler of `Graph::intervene`.
class Intervene final : public Substitution {
 public:
  // Gives each draw that `values` names its value.
  explicit Intervene(Substitutes values) : Substitution("intervene", std::move(values)) {}

 private:
  Site substituted(const Site& draw, const at::Tensor& value) const override {
    return draw.with_value(value);
  }
};

}  // namespace aleator
