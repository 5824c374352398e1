#include "aleator/stochastic/estimator.h"

#include <ATen/ops/where.h>
#include <absl/container/flat_hash_map.h>
#include <c10/util/Type.h>

#include <cmath>
#include <typeindex>

namespace aleator {

std::string Estimator::name() const { return name_of_class(typeid(*this)); }

std::string name_of_class(const std::type_info& type) {
  // Every draw asks, and demangling is slow.
  thread_local absl::flat_hash_map<std::type_index, std::string> names;
  std::string& name = names[type];
  if (name.empty()) {
    name = c10::demangle(type.name());
    name.erase(0, name.rfind(':', name.find('<')) + 1);
  }
  return name;
}

Draw scored_draw(const at::Tensor& value, const at::Tensor& log_prob, Estimate baseline) {
  // A critic learns even while the policy is frozen.
  const bool learns = baseline.rule() != nullptr && !baseline.rule()->inputs.empty();
  if (!learns && !log_prob.requires_grad() && !ext::physical_of(log_prob)._fw_grad(0).defined())
    return {.value = value};
  return {.value = value, .log_prob = log_prob, .baseline = std::move(baseline)};
}

at::Tensor gradient_only(const at::Tensor& t) {
  const at::Tensor change = t.sub(t.detach());
  return at::where(t.isinf(), 0, change);
}

}  // namespace aleator
