#include "aleator/stochastic/estimator.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/where.h>
#include <absl/container/flat_hash_map.h>
#include <c10/util/Type.h>

#include <cmath>
#include <typeindex>

#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator {

std::string Estimator::name() const {
  // Every draw asks, and demangling is slow.
  thread_local absl::flat_hash_map<std::type_index, std::string> names;
  std::string& name = names[typeid(*this)];
  if (name.empty()) {
    name = c10::demangle(typeid(*this).name());
    name.erase(0, name.rfind(':', name.find('<')) + 1);
  }
  return name;
}

at::Tensor gradient_only(const at::Tensor& t) {
  const at::Tensor change = t.sub(t.detach());
  return at::where(t.isinf(), 0, change);
}

double internal::scale_of(const Credit& credit) {
  double scale = 1;
  for (const Plate& plate : credit.mixed) scale *= static_cast<double>(plate.size());
  return scale;
}

at::Tensor internal::total_cost(c10::ArrayRef<Credit> credits, const PlateSet& plates) {
  at::Tensor total = at::scalar_tensor(0, at::kDouble);
  for (const Credit& credit : credits) {
    at::Tensor stacked = stacked_of(credit.cost);
    PlateSet kept = plates_of(credit.cost);
    for (const Plate& plate : plates_of(credit.cost)) {
      if (plates.contains(plate)) continue;
      stacked = stacked.mean(kept.position(plate));
      kept = kept.without(plate);
    }
    total = total.add(Tracked::make(stacked, kept, {}), scale_of(credit));
  }
  return total;
}

int64_t internal::at_least(int64_t least, std::string_view estimator, std::string_view option,
                           int64_t count) {
  TORCH_CHECK(count >= least, estimator, ": ", option, " must be at least ", least, ", but is ",
              count);
  return count;
}

double internal::positive(std::string_view estimator, std::string_view option, double number) {
  TORCH_CHECK(number > 0 && std::isfinite(number), estimator, ": ", option,
              " must be positive and finite, but is ", number);
  return number;
}

double internal::not_negative(std::string_view estimator, std::string_view option, double number) {
  TORCH_CHECK(number >= 0 && std::isfinite(number), estimator, ": ", option,
              " must be finite and not negative, but is ", number);
  return number;
}

}  // namespace aleator
