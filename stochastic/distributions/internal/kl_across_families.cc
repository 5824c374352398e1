// KL divergences as cross-entropy less entropy. Each q needs only a few expectations under p, so a
// formula for each q and an expectation for each p cover all the pairs.
#include "aleator/stochastic/distributions/distributions.h"
#include "aleator/stochastic/distributions/internal/kl_table.h"
#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator::internal {
namespace {

// p again, in the widest dtype, since the two terms cancel.
template <class P>
P widened(const P& p) {
  const NoValidation checked_already;
  std::vector<at::Tensor> given = p.parameters();
  for (at::Tensor& t : given) t = wide(t);
  if constexpr (std::is_same_v<P, ContinuousBernoulli>) {
    return P::from_logits(p.chance().widened().logit());
  } else if constexpr (std::is_same_v<P, Exponential>) {
    return P(given[0]);
  } else {
    return P(given[0], given[1]);
  }
}

// The ends of the support.
std::pair<at::Tensor, at::Tensor> ends_of(const Uniform& p) { return {p.low(), p.high()}; }
std::pair<at::Tensor, at::Tensor> ends_of(const Pareto& p) {
  return {p.scale(), p.scale().new_full({}, kInf)};
}
template <class P>
std::pair<at::Tensor, at::Tensor> ends_of(const P& p) {
  constexpr bool kUnitInterval = std::is_same_v<P, Beta> || std::is_same_v<P, ContinuousBernoulli>;
  const at::Tensor like = p.parameters()[0];
  return {like.new_full({}, std::is_base_of_v<LocationScale, P> ? -kInf : 0),
          like.new_full({}, kUnitInterval ? 1 : kInf)};
}

// The mean of log(x) for x uniform on [low, high], which must not be negative.
at::Tensor mean_log_between(const at::Tensor& low, const at::Tensor& high) {
  const auto correction = [](const at::Tensor& ratio) { return log1p_ratio(ratio); };
  const at::Tensor positive = low > 0;
  return high.log() - 1 +
         only_where(positive, (high - low) / low.where(positive, 1), 1, correction, 0);
}

// Where the support leaves (0, inf) the result is not used, but must be finite.
at::Tensor mean_log(const Uniform& p) {
  return mean_log_between(p.low().clamp_min(0), p.high().where(p.low() >= 0, 1));
}
at::Tensor mean_log(const Beta& p) {
  return p.concentration1().digamma() - (p.concentration1() + p.concentration0()).digamma();
}
at::Tensor mean_log(const Exponential& p) { return -p.rate().log() - kEuler; }
at::Tensor mean_log(const Pareto& p) { return p.scale().log() + 1 / p.alpha(); }

// The logarithm of the mean of exp(-t x), for t > 0.
at::Tensor log_laplace(const Normal& p, const at::Tensor& t) {
  return (t * p.scale()).square() / 2 - t * p.loc();
}
at::Tensor log_laplace(const Exponential& p, const at::Tensor& t) {
  return -(t / p.rate()).log1p();
}
at::Tensor log_laplace(const Gamma& p, const at::Tensor& t) {
  return -p.concentration() * (t / p.rate()).log1p();
}
at::Tensor log_laplace(const Gumbel& p, const at::Tensor& t) {
  return (1 + t * p.scale()).lgamma() - t * p.loc();
}
at::Tensor log_laplace(const Uniform& p, const at::Tensor& t) {
  return expm1_ratio(t * (p.low() - p.high())).log() - t * p.low();
}

// The mean of -log q(x), given that p's support lies in q's.

template <class P>
at::Tensor cross_entropy(const P& p, const Normal& q) {
  const at::Tensor spread = p.variance() + (p.mean() - q.loc()).square();
  return weigh(q.scale().pow(-2) / 2, spread) + q.scale().log() + kLog2Pi / 2;
}

template <class P>
at::Tensor cross_entropy(const P& p, const Exponential& q) {
  return weigh(q.rate(), p.mean()) - q.rate().log();
}

template <class P>
at::Tensor cross_entropy(const P& p, const Gamma& q) {
  const at::Tensor a = q.concentration();
  return a.lgamma() - a * q.rate().log() - (a - 1) * mean_log(p) + weigh(q.rate(), p.mean());
}

template <class P>
at::Tensor cross_entropy(const P& p, const Gumbel& q) {
  const at::Tensor t = q.scale().reciprocal();
  return q.scale().log() + t * (p.mean() - q.loc()) + (t * q.loc() + log_laplace(p, t)).exp();
}

template <class P>
at::Tensor cross_entropy(const P& /*p*/, const Uniform& q) {
  return q.entropy();
}

// Its log-density is linear.
template <class P>
at::Tensor cross_entropy(const P& p, const ContinuousBernoulli& q) {
  return -q.log_prob(p.mean().clamp(0, 1));
}

template <class P>
at::Tensor cross_entropy(const P& p, const Pareto& q) {
  return (q.alpha() + 1) * mean_log(p) - q.alpha().log() - q.alpha() * q.scale().log();
}

at::Tensor cross_entropy(const Uniform& p, const Beta& q) {
  const at::Tensor a = q.concentration1();
  const at::Tensor b = q.concentration0();
  return log_beta(a, b) - (a - 1) * mean_log(p) -
         (b - 1) * mean_log(Uniform(1 - p.high(), 1 - p.low()));
}

at::Tensor cross_entropy(const Normal& p, const Laplace& q) {
  const at::Tensor z = (p.loc() - q.loc()) / (p.scale() * std::numbers::sqrt2);
  const at::Tensor distance =
      p.scale() * std::numbers::sqrt2 * (z * z.erf() + z.square().neg().exp() / std::sqrt(kPi));
  return distance / q.scale() + (2 * q.scale()).log();
}

// A point mass is infinitely far from anything but itself, and from that the formula gives 0.
template <class P, class Q>
at::Tensor shares_atoms(const P& p, const Q& q) {
  const auto atom = [](const auto& d) {
    if constexpr (std::is_same_v<decltype(d), const ContinuousBernoulli&>) {
      return d.logits().where(d.logits().isinf(), 0);
    } else {
      return d.parameters()[0].new_zeros({});
    }
  };
  return atom(p) == atom(q);
}

template <class Q, class... Ps>
void add_pairs_to(KlTable& table) {
  const auto formula = [](const auto& given_p, const Q& given_q) {
    const auto p = widened(given_p);
    const Q q = widened(given_q);
    const NoValidation checked_already;
    const auto [p_low, p_high] = ends_of(p);
    const auto [q_low, q_high] = ends_of(q);
    return at::where(shares_atoms(p, q) & (p_low >= q_low) & (p_high <= q_high),
                     cross_entropy(p, q) - p.entropy(), kInf);
  };
  (table.add<Ps, Q>(formula), ...);
}

// Where p always reaches outside q's support.
template <class Q, class... Ps>
void add_infinite_pairs_to(KlTable& table) {
  const auto infinite = [](const Distribution& p, const Distribution& /*q*/) {
    return p.parameters()[0].new_full({}, kInf);
  };
  (table.add<Ps, Q>(infinite), ...);
}

// Unless its rate is 0, a Poisson reaches past any finite support.
at::Tensor poisson_to_finite(const Poisson& p, const Distribution& q) {
  return at::where(p.rate() == 0, -q.log_prob(p.rate().new_zeros({})), kInf);
}

}  // namespace

void add_kl_across_families(KlTable& table) {
  using Continuous = ContinuousBernoulli;
  add_pairs_to<Normal, Beta, Continuous, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform>(
      table);
  add_pairs_to<Exponential, Beta, Continuous, Gamma, Pareto, Uniform>(table);
  add_pairs_to<Gamma, Beta, Exponential, Pareto, Uniform>(table);
  add_pairs_to<Gumbel, Exponential, Gamma, Gumbel, Normal, Uniform>(table);
  add_pairs_to<Uniform, Beta, Continuous, Uniform>(table);
  add_pairs_to<Continuous, Beta, Continuous, Uniform>(table);
  add_pairs_to<Pareto, Pareto, Uniform>(table);
  add_pairs_to<Beta, Uniform>(table);
  add_pairs_to<Laplace, Normal>(table);

  add_infinite_pairs_to<Uniform, Exponential, Gamma, Gumbel, Laplace, Normal, Pareto>(table);
  add_infinite_pairs_to<Beta, Exponential, Gamma, Gumbel, Laplace, Normal, Pareto>(table);
  add_infinite_pairs_to<Continuous, Exponential, Gamma, Gumbel, Laplace, Normal, Pareto>(table);
  add_infinite_pairs_to<Pareto, Beta, Continuous, Exponential, Gamma, Gumbel, Laplace, Normal>(
      table);
  add_infinite_pairs_to<Gamma, Gumbel, Laplace, Normal>(table);
  add_infinite_pairs_to<Exponential, Gumbel, Laplace, Normal>(table);

  table.add<Poisson, Bernoulli>(poisson_to_finite);
  table.add<Poisson, Binomial>(poisson_to_finite);
  table.add<Bernoulli, Poisson>([](const Bernoulli& p, const Poisson& q) {
    const at::Tensor rate = wide(q.rate());
    const at::Tensor unreachable = (rate == 0) & (p.chance().log_p() > -kInf);
    return at::where(unreachable, kInf, rate - weigh(wide(p.probs()), log_of(rate)) - p.entropy());
  });
}

}  // namespace aleator::internal
