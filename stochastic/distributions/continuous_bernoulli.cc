#include "aleator/stochastic/distributions/continuous_bernoulli.h"

#include "aleator/stochastic/distributions/internal/numerics.h"

namespace aleator {

using namespace internal;

namespace {

// Seen from its heavier end, it is an exponential that is cut off at 1, and nothing overflows.
struct Tilt {
  explicit Tilt(const BinaryProbability& chance) {
    const at::Tensor logit = chance.widened().logit();
    rises = logit >= 0;
    finite = logit.isfinite();
    rate = magnitude(logit.where(finite, 1));
  }

  at::Tensor mirrored(const at::Tensor& x) const { return at::where(rises, 1 - x, x); }

  template <class Certain>
  at::Tensor or_certain(const at::Tensor& usual, const Certain& certain) const {
    return at::where(finite, usual, certain);
  }

  // The closed forms cancel near a rate of 0.
  template <class Formula>
  at::Tensor near_or(Formula far, at::ArrayRef<double> series) const {
    return only_where(rate > 0.2, rate, 1, far, polynomial(rate.clamp_max(1), series));
  }

  at::Tensor log_normaliser() const {
    const auto far = [](const at::Tensor& r) { return log1m_exp(-r) - r.log(); };
    return near_or(far, {0, -1. / 2, 1. / 24, 0, -1. / 2880, 0, 1. / 181440, 0, -1. / 9676800});
  }

  at::Tensor mean() const {
    const auto far = [](const at::Tensor& r) { return 1 / r + r.neg().exp() / r.neg().expm1(); };
    return near_or(far, {1. / 2, -1. / 12, 0, 1. / 720, 0, -1. / 30240, 0, 1. / 1209600});
  }

  at::Tensor quantile(const at::Tensor& u) const {
    const at::Tensor mass = mirrored(u);
    const auto formula = [&](const at::Tensor& m) {
      return m * expm1_ratio(-rate) * log1p_ratio(m * rate.neg().expm1());
    };
    return mirrored(or_certain(only_where(mass < 1, mass, 0, formula, 1).clamp_max(1), 0));
  }

  at::Tensor rises;
  at::Tensor finite;
  at::Tensor rate;
};

}  // namespace

ContinuousBernoulli::ContinuousBernoulli(const Parameter& chance, ChanceForm form)
    : Family({this, "ContinuousBernoulli"}, {chance_argument(chance, form)}, kUnit),
      chance_(derived(0), form) {}

at::Tensor ContinuousBernoulli::log_prob(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const Tilt tilt(chance_);
  const at::Tensor distance = tilt.mirrored(wide(checked(value)));
  return result_for(value, tilt.or_certain(-tilt.rate * distance - tilt.log_normaliser(),
                                           at::where(distance == 0, 0, distance - kInf).detach()));
}

at::Tensor ContinuousBernoulli::mean() const {
  const IgnoreJumps trusted;
  const Tilt tilt(chance_);
  return rounded(tilt.mirrored(tilt.or_certain(tilt.mean(), 0)));
}

at::Tensor ContinuousBernoulli::variance() const {
  const IgnoreJumps trusted;
  const Tilt tilt(chance_);
  const auto far = [](const at::Tensor& r) {
    return r.pow(-2) - r.neg().exp() / r.neg().expm1().square();
  };
  return rounded(tilt.or_certain(
      tilt.near_or(far, {1. / 12, 0, -1. / 240, 0, 1. / 6048, 0, -1. / 172800, 0, 1. / 5322240}),
      0));
}

at::Tensor ContinuousBernoulli::mode() const {
  return rounded(rounded(chance_.logit() > 0).masked_fill(chance_.logit() == 0, kNan));
}

at::Tensor ContinuousBernoulli::entropy() const {
  const IgnoreJumps trusted;
  const Tilt tilt(chance_);
  return rounded(tilt.or_certain(tilt.rate * tilt.mean() + tilt.log_normaliser(), 0));
}

at::Tensor ContinuousBernoulli::cdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  const Tilt tilt(chance_);
  const at::Tensor given_x = wide(checked(value, kAnyNumber));
  const at::Tensor x = given_x.clamp(0, 1);
  const at::Tensor falling = x * expm1_ratio(-tilt.rate * x) / expm1_ratio(-tilt.rate);
  const at::Tensor below = at::where(tilt.rises, (tilt.rate * (x - 1)).exp() * falling, falling);
  return result_for(value, tilt.or_certain(below, given_x >= tilt.rises));
}

at::Tensor ContinuousBernoulli::log_tail(const at::Tensor& value, Tail tail) const {
  const Tilt tilt(chance_);
  const at::Tensor x = wide(checked(value, kAnyNumber));
  // The upper tail is the lower one of the mirror image.
  const bool is_lower = tail == Tail::kLower;
  const auto inside = [&](const at::Tensor& y) {
    const at::Tensor length = is_lower ? y : 1 - y;
    const at::Tensor falling =
        (length * expm1_ratio(-tilt.rate * length) / expm1_ratio(-tilt.rate)).log();
    const at::Tensor is_far = is_lower ? tilt.rises : tilt.rises.logical_not();
    return tilt.or_certain(at::where(is_far, falling + tilt.rate * (length - 1), falling),
                           is_far.logical_not().to(y.scalar_type()).log());
  };
  return tail_for(value, tail, (x > 0) & (x < 1), x, 0.5, inside, cdf(value) > 0.5);
}

at::Tensor ContinuousBernoulli::icdf(const at::Tensor& value) const {
  const IgnoreJumps trusted;
  return result_for(value, Tilt(chance_).quantile(wide(checked(value, kUnit))));
}

at::Tensor ContinuousBernoulli::draw(at::IntArrayRef sample_shape,
                                     const OptionalGenerator& generator) const {
  return rounded(Tilt(chance_).quantile(uniform(sample_shape, generator)));
}

}  // namespace aleator
