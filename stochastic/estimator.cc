#include "aleator/stochastic/estimator.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/where.h>
#include <absl/container/flat_hash_map.h>
#include <c10/util/Type.h>

#include <cmath>
#include <typeindex>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/credit/plated_scalar.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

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

double Credit::scale() const { return internal::product_of_sizes(mixed); }

at::Tensor total_cost(c10::ArrayRef<Credit> credits, c10::ArrayRef<Plate> plates) {
  at::Tensor total = at::scalar_tensor(0, at::kDouble);
  for (const Credit& credit : credits) {
    TORCH_CHECK(credit.cost.defined() && credit.cost.dim() == 0,
                "total_cost: each credit's cost must be one scalar for each sample");
    internal::PlatedScalar cost(credit.cost);
    double scale = credit.scale();
    for (const Plate& plate : internal::plates_of(credit.cost)) {
      if (std::ranges::count(plates, plate) > 0) continue;
      cost = cost.sum_over(plate);
      scale /= static_cast<double>(std::max<int64_t>(1, plate.size()));
    }
    total = total.add(cost.tensor(), scale);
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

void internal::check_successors(const Site& site, std::string_view estimator,
                                const at::Tensor& counts) {
  const Range countable{-kInf,
                        2 / epsilon_of(counts.scalar_type()),
                        true,
                        false,
                        false,
                        "be small enough for its dtype to hold the next one; give the parameter a "
                        "wider dtype, or draw with ScoreFunction or Smoothed"};
  validate(c10::str("sample '", site.name(), "'"), c10::str("a count under ", estimator), counts,
           countable);
}

}  // namespace aleator
