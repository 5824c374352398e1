#include "aleator/stochastic/distributions/kl_divergence.h"

#include <mutex>

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator {
namespace {

using internal::KlFormula;

class KlRegistry {
 public:
  // Never destroyed: a formula from Python cannot be, once Python has shut down.
  static KlRegistry& get() {
    static auto* const registry = new KlRegistry();
    return *registry;
  }

  void set(std::type_index p, std::type_index q, KlFormula formula) {
    const std::lock_guard lock(mutex_);
    // The old one is freed by the caller, outside the lock.
    std::swap(table_.formulas[{p, q}], formula);
  }

  KlFormula find(const Distribution& p, const Distribution& q) {
    const std::lock_guard lock(mutex_);
    for (const std::type_info* first : {&typeid(p), &p.density_type()}) {
      for (const std::type_info* second : {&typeid(q), &q.density_type()}) {
        const auto found = table_.formulas.find({*first, *second});
        if (found != table_.formulas.end()) return found->second;
      }
    }
    return nullptr;
  }

 private:
  KlRegistry() {
    add_kl_within_families(table_);
    add_kl_across_families(table_);
  }

  std::mutex mutex_;
  internal::KlTable table_;
};

}  // namespace

void internal::register_kl(std::type_index p, std::type_index q, KlFormula formula) {
  KlRegistry::get().set(p, q, std::move(formula));
}

at::Tensor kl_divergence(const Distribution& p, const Distribution& q) {
  const IgnoreJumps trusted;
  const KlFormula formula = KlRegistry::get().find(p, q);
  TORCH_CHECK_NOT_IMPLEMENTED(formula, "kl_divergence: no closed form is known from ", p.name(),
                              " to ", q.name(),
                              "; add one with register_kl, or estimate it as p.log_prob(z) - "
                              "q.log_prob(z), with z drawn from p");
  const std::optional<c10::DimVector> batch = internal::broadcast(p.batch_shape(), q.batch_shape());
  TORCH_CHECK(batch && p.event_shape() == q.event_shape(),
              "kl_divergence: p and q must have one event shape, and batch shapes that broadcast, "
              "but have ",
              p.event_shape(), " and ", q.event_shape(), ", and ", p.batch_shape(), " and ",
              q.batch_shape());
  at::Tensor result = formula(p, q);
  TORCH_CHECK(result.defined(), "kl_divergence: the formula from ", p.name(), " to ", q.name(),
              " returned no tensor");
  // If either does not say, the formula's dtype stands.
  const at::ScalarType dtype = c10::promoteTypes(p.dtype(), q.dtype());
  if (dtype != at::ScalarType::Undefined && dtype != result.scalar_type())
    result = result.to(dtype);
  return result.sizes() == at::IntArrayRef(*batch) ? result : result.expand(*batch);
}

}  // namespace aleator
