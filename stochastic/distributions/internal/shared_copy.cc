// `Distribution::shared_copy` goes by the exact type, so that no subclass is ever copied as its
// base.
#include <c10/util/flat_hash_map.h>

#include <typeindex>

#include "aleator/stochastic/distributions/distributions.h"

namespace aleator {
namespace {

using Copier = std::shared_ptr<Distribution> (*)(const Distribution&);

template <class Kind>
std::shared_ptr<Distribution> copy_as(const Distribution& distribution) {
  return std::make_shared<Kind>(static_cast<const Kind&>(distribution));
}

template <class... Kinds>
const auto* copiers_of() {
  return new ska::flat_hash_map<std::type_index, Copier>{{typeid(Kinds), &copy_as<Kinds>}...};
}

}  // namespace

std::shared_ptr<Distribution> Distribution::shared_copy() const {
  static const auto* const copiers =
      copiers_of<Bernoulli, Beta, Binomial, Categorical, Cauchy, Chi2, ContinuousBernoulli,
                 Dirichlet, Exponential, FisherSnedecor, Gamma, GeneralizedPareto, Geometric,
                 Gumbel, HalfCauchy, HalfNormal, Independent, InverseGamma, KSubset, Kumaraswamy,
                 Laplace, LKJCholesky, LogNormal, Logistic, LogisticNormal,
                 LowRankMultivariateNormal, MixtureSameFamily, Multinomial, MultivariateNormal,
                 NegativeBinomial, Normal, OneHotCategorical, OneHotCategoricalStraightThrough,
                 Pareto, PlackettLuce, Poisson, RelaxedBernoulli, RelaxedOneHotCategorical,
                 StudentT, TransformedDistribution, Uniform, VonMises, Weibull, Wishart>();
  const auto found = copiers->find(typeid(*this));
  return found == copiers->end() ? nullptr : found->second(*this);
}

}  // namespace aleator
