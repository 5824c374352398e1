#include "aleator/stochastic/estimators/measure_valued.h"

#include <ATen/ops/cat.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/normal.h"
#include "aleator/stochastic/distributions/poisson.h"
#include "aleator/stochastic/estimators/indecater.h"
#include "aleator/stochastic/finite_support.h"

namespace aleator {
namespace {

// Samples, and copies of them in which one variable at a time has another value.
class Perturbations {
 public:
  Perturbations(const Site& site, int64_t samples, int64_t most_perturbations) : site_(&site) {
    const int64_t variables = c10::multiply_integers(site.family().batch_shape());
    site.check_size(static_cast<double>(samples) *
                    static_cast<double>(1 + most_perturbations * variables));
    drawn_ = site.sample_stack(samples).reshape({samples, variables});
    values_ = {drawn_.unsqueeze(1)};
    weights_ = {internal::wide(drawn_.new_ones(1))};
  }

  // [samples, variables].
  const at::Tensor& drawn() const { return drawn_; }

  // `other` is shaped like `drawn`, and `weight` has an element for each variable.
  void add(const at::Tensor& other, const at::Tensor& weight) {
    const at::Tensor places = internal::counting(drawn_.size(1), drawn_);
    values_.push_back(at::where(places.unsqueeze(1) == places,
                                other.to(drawn_.scalar_type()).unsqueeze(1), drawn_.unsqueeze(1)));
    weights_.push_back(weight);
  }
  void weigh_samples(const at::Tensor& more) { weights_[0] = weights_[0] + more; }

  Draw finish() const {
    const at::Tensor weights = at::cat(weights_).repeat(drawn_.size(0)) / drawn_.size(0);
    c10::DimVector shape(site_->family().batch_shape());
    shape.insert(shape.begin(), weights.size(0));
    return {.value = site_->weighted(at::cat(values_, 1).reshape(shape), weights),
            .first_order_only = true,
            .probes = true};
  }

 private:
  const Site* site_;
  at::Tensor drawn_;
  std::vector<at::Tensor> values_;
  std::vector<at::Tensor> weights_;
};

Draw perturb_poisson(const Site& site, const Poisson& poisson, int64_t samples) {
  Perturbations perturbations(site, samples, 1);
  const at::Tensor change = gradient_only(internal::wide(poisson.rate()).flatten());
  internal::check_successors(site, "MeasureValued", perturbations.drawn());
  perturbations.add(perturbations.drawn() + 1, change);
  perturbations.weigh_samples(-change.sum());
  return perturbations.finish();
}

Draw perturb_normal(const Site& site, const Normal& normal, int64_t samples) {
  Perturbations perturbations(site, samples, 4);
  const at::Tensor loc = internal::wide(normal.loc()).flatten();
  const at::Tensor scale = internal::wide(normal.scale()).flatten();
  const auto uniform = [&] { return site.uniform(perturbations.drawn().sizes()); };
  const auto chi_squared_2 = [&] { return -2 * uniform().neg().log1p(); };
  const auto add_pair = [&](const at::Tensor& up, const at::Tensor& down,
                            const at::Tensor& change) {
    perturbations.add(loc.detach() + scale.detach() * up, change / scale.detach());
    perturbations.add(loc.detach() + scale.detach() * down, -change / scale.detach());
  };
  if (loc.requires_grad()) {
    const at::Tensor rayleigh = chi_squared_2().sqrt();
    add_pair(rayleigh, -rayleigh, gradient_only(loc) / std::sqrt(2 * internal::kPi));
  }
  if (scale.requires_grad()) {
    // A two-sided Maxwell, which times a uniform is a standard normal.
    const at::Tensor cosine = (2 * internal::kPi * uniform()).cos();
    const at::Tensor two = chi_squared_2();
    const at::Tensor maxwell = (two + chi_squared_2() * cosine.square()).sqrt().copysign(cosine);
    add_pair(maxwell, maxwell * uniform(), gradient_only(scale));
  }
  return perturbations.finish();
}

}  // namespace

Draw MeasureValued::draw(const Site& site) const {
  if (FiniteSupport::fits(site)) return Indecater(samples_).draw(site);
  const Distribution& family = site.family();
  const auto* poisson = dynamic_cast<const Poisson*>(&family);
  const auto* normal = dynamic_cast<const Normal*>(&family);
  TORCH_CHECK(poisson != nullptr || normal != nullptr, "sample '", site.name(),
              "': MeasureValued needs a finite support, a Poisson or a Normal, which this ",
              family.name(), " is not; use Pathwise or ScoreFunction");
  if (!site.differentiated()) return {.value = site.sample(site.sample_plate(samples_))};
  return poisson != nullptr ? perturb_poisson(site, *poisson, samples_)
                            : perturb_normal(site, *normal, samples_);
}

}  // namespace aleator
