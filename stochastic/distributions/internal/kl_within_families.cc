// KL divergences between two members of one family.
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/threshold.h>

#include "aleator/stochastic/distributions/distributions.h"
#include "aleator/stochastic/distributions/internal/kl_table.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {
namespace {

// x - 1 - log(x), from log(x): neither overflows nor cancels.
at::Tensor excess(const at::Tensor& log_x) { return log_x.expm1() - log_x; }

at::Tensor log_ratio(const at::Tensor& a, const at::Tensor& b) {
  return wide(a).log() - wide(b).log();
}

// p log(p / q). It is infinite where q is 0 and p is not, even if p has underflowed.
at::Tensor relative_term(const at::Tensor& p, const at::Tensor& log_p, const at::Tensor& log_q) {
  const at::Tensor gap = log_p - log_q;
  if (known_in(gap, kFinite)) return p * gap;
  // Replaces -inf by 0 and keeps NaN, with one operator in each pass.
  const auto finite = [](const at::Tensor& t) { return at::threshold(t, -kInf, 0); };
  return (p * finite(log_p - finite(log_q))).masked_fill_(gap == kInf, kInf);
}

// A distribution of Python's numbers is on the CPU, and once they are stacked, a device would not
// take them.
at::Tensor on_device_of(const at::Tensor& t, const at::Tensor& other) {
  return t.is_cpu() && !other.is_cpu() ? t.to(other.device()) : t;
}

at::Tensor both_logs(const BinaryProbability& coin) {
  if (!coin.is_logit()) return at::stack({coin.log_p(), coin.log_q()}, -1);
  return at::log_sigmoid(at::stack({coin.logit(), coin.logit().neg()}, -1));
}

at::Tensor coin_kl(const BinaryProbability& p, const BinaryProbability& q) {
  const at::Tensor logs = both_logs(p);
  const at::Tensor chances = p.is_logit() ? logs.exp() : at::stack({p.p(), p.q()}, -1);
  const at::Tensor others = on_device_of(both_logs(q), logs);
  return relative_term(on_device_of(chances, others), on_device_of(logs, others), others).sum(-1);
}

at::Tensor categorical_kl(const Categorical& p, const Categorical& q) {
  TORCH_CHECK(p.classes() == q.classes(), "kl_divergence: p and q must have the same number of ",
              "classes, but have ", p.classes(), " and ", q.classes());
  return relative_term(p.chances().p(), p.chances().log_p(), q.chances().log_p()).sum(-1);
}

// Also for a one-to-one map of a Normal.
template <class Located>
at::Tensor normal_kl(const Located& p, const Located& q) {
  const at::Tensor shift = (p.loc() - q.loc()) / q.scale();
  return (excess(2 * (p.scale().log() - q.scale().log())) + shift.square()) / 2;
}

template <class Rated>
at::Tensor gamma_kl(const Rated& p, const Rated& q) {
  const at::Tensor a = wide(p.concentration());
  const at::Tensor b = wide(q.concentration());
  const at::Tensor log_rates = log_ratio(q.rate(), p.rate());
  return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * log_rates + a * log_rates.expm1();
}

at::Tensor dirichlet_kl(at::Tensor a, at::Tensor b) {
  a = on_device_of(a, b);
  b = on_device_of(b, a);
  const at::Tensor total = a.sum(-1, /*keepdim=*/true);
  const at::Tensor terms = b.lgamma() - a.lgamma() + (a - b) * (a.digamma() - total.digamma());
  return terms.sum(-1) + total.squeeze(-1).lgamma() - b.sum(-1).lgamma();
}

at::Tensor cauchy_kl(const at::Tensor& shift, const at::Tensor& a, const at::Tensor& b) {
  return ((wide(shift).square() + (wide(a) - wide(b)).square()) / (4 * wide(a) * wide(b))).log1p();
}

at::Tensor gaussian_kl(const Gaussian& p, const Gaussian& q) {
  // The factor's columns go in front, past every batch dimension of q.
  at::Tensor columns = p.factor().movedim(-1, 0);
  while (columns.dim() - 2 < std::ssize(q.batch_shape())) columns = columns.unsqueeze(1);
  at::Tensor trace = q.mahalanobis(columns).sum(0);
  if (p.diagonal().defined()) trace = trace + (p.diagonal() * q.precision_diagonal()).sum(-1);
  return q.half_log_determinant() - p.half_log_determinant() +
         (trace + q.mahalanobis(p.loc() - q.loc()) - p.event_shape()[0]) / 2;
}

at::Tensor wishart_kl(const Wishart& p, const Wishart& q) {
  const at::Tensor trace =
      at::linalg_solve_triangular(wide(q.scale_tril()), wide(p.scale_tril()), /*upper=*/false)
          .square()
          .sum({-2, -1});
  const at::Tensor df = wide(p.df());
  return q.log_normaliser() - p.log_normaliser() + (df - q.df()) / 2 * p.mean_log_determinant() +
         df / 2 * (trace - p.event_shape()[0]);
}

at::Tensor binomial_kl(const Binomial& p, const Binomial& q) {
  const at::Tensor n = wide(p.total_count());
  TORCH_CHECK_NOT_IMPLEMENTED(always(n >= q.total_count()),
                              "kl_divergence: no closed form is known from a Binomial to ",
                              "one with a larger total_count; sum over p.enumerate_support()");
  const at::Tensor same = weigh(n, coin_kl(p.chance().widened(), q.chance().widened()));
  // With more trials, p reaches counts that q cannot, unless it never succeeds.
  const at::Tensor at_zero = -weigh(wide(q.total_count()), q.chance().log_q());
  return at::where(n == q.total_count(), same,
                   at::where(p.chance().log_p() == -kInf, at_zero, kInf));
}

at::Tensor transformed_kl(const TransformedDistribution& p, const TransformedDistribution& q) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      all_equal(p.transforms(), q.transforms()),
      "kl_divergence: p and q must share their transforms, with the very same tensors as "
      "parameters; ",
      "otherwise estimate it as p.log_prob(z) - q.log_prob(z), with z drawn from p");
  const at::Tensor each = kl_divergence(*p.base_dist(), *q.base_dist());
  const auto dims = std::ssize(p.base_batch_shape()) - std::ssize(p.batch_shape());
  return sum_last(each.expand(broadcast(each.sizes(), p.base_batch_shape()).value()), dims);
}

void add_discrete(KlTable& table) {
  table.add<Bernoulli, Bernoulli>(
      [](const auto& p, const auto& q) { return coin_kl(p.chance(), q.chance()); });
  table.add<Binomial, Binomial>(binomial_kl);
  table.add<Categorical, Categorical>(categorical_kl);
  table.add<OneHotCategorical, OneHotCategorical>(
      [](const auto& p, const auto& q) { return kl_divergence(p.categorical(), q.categorical()); });
  table.add<Geometric, Geometric>([](const auto& p, const auto& q) {
    return coin_kl(p.chance().widened(), q.chance().widened()) / p.chance().widened().p();
  });
  table.add<Poisson, Poisson>([](const auto& p, const auto& q) {
    const at::Tensor a = wide(p.rate());
    const at::Tensor b = wide(q.rate());
    return relative_term(a, log_of(a), log_of(b)) - (a - b);
  });
}

void add_scalar(KlTable& table) {
  table.add<Normal, Normal>(normal_kl<Normal>);
  table.add<LogNormal, LogNormal>(normal_kl<LogNormal>);
  table.add<Gamma, Gamma>(gamma_kl<Gamma>);
  table.add<InverseGamma, InverseGamma>(gamma_kl<InverseGamma>);
  table.add<HalfNormal, HalfNormal>(
      [](const auto& p, const auto& q) { return excess(2 * log_ratio(p.scale(), q.scale())) / 2; });
  table.add<Exponential, Exponential>(
      [](const auto& p, const auto& q) { return excess(log_ratio(q.rate(), p.rate())); });
  table.add<Cauchy, Cauchy>([](const auto& p, const auto& q) {
    return cauchy_kl(p.loc() - q.loc(), p.scale(), q.scale());
  });
  table.add<HalfCauchy, HalfCauchy>(
      [](const auto& p, const auto& q) { return cauchy_kl(p.mode(), p.scale(), q.scale()); });
  table.add<Laplace, Laplace>([](const auto& p, const auto& q) {
    const at::Tensor scales = log_ratio(p.scale(), q.scale());
    const at::Tensor distance = magnitude(wide(p.loc()) - q.loc()) / p.scale();
    return excess(scales) + scales.exp() * excess(-distance);
  });
  table.add<Beta, Beta>([](const auto& p, const auto& q) {
    const auto pair = [](const Beta& d) {
      return wide(at::stack({d.concentration1(), d.concentration0()}, -1));
    };
    return dirichlet_kl(pair(p), pair(q));
  });
  table.add<Weibull, Weibull>([](const auto& p, const auto& q) {
    const at::Tensor shapes = wide(q.concentration()) / p.concentration();
    const at::Tensor shift = q.concentration() * log_ratio(p.scale(), q.scale());
    return kEuler * (shapes - 1) - shapes.log() - shift + (shift + (1 + shapes).lgamma()).expm1();
  });
}

}  // namespace

void add_kl_within_families(KlTable& table) {
  add_discrete(table);
  add_scalar(table);
  table.add<Dirichlet, Dirichlet>([](const auto& p, const auto& q) {
    return dirichlet_kl(wide(p.concentration()), wide(q.concentration()));
  });
  table.add<MultivariateNormal, MultivariateNormal>(gaussian_kl);
  table.add<MultivariateNormal, LowRankMultivariateNormal>(gaussian_kl);
  table.add<LowRankMultivariateNormal, MultivariateNormal>(gaussian_kl);
  table.add<LowRankMultivariateNormal, LowRankMultivariateNormal>(gaussian_kl);
  table.add<Wishart, Wishart>(wishart_kl);
  table.add<TransformedDistribution, TransformedDistribution>(transformed_kl);
  table.add<LogisticNormal, LogisticNormal>(transformed_kl);
  table.add<Independent, Independent>([](const auto& p, const auto& q) {
    return sum_last(kl_divergence(*p.base_dist(), *q.base_dist()), p.reinterpreted_batch_ndims());
  });
}

}  // namespace aleator::internal
