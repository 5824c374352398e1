#include "aleator/stochastic/estimators/internal/beams.h"

#include <ATen/ops/cat.h>

#include "aleator/stochastic/distributions/noise.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/finite_support.h"
#include "aleator/wrapper/tracked/reduce.h"

namespace aleator::internal {
namespace {

constexpr double kNever = 1e30;

}  // namespace

at::Tensor over_site(at::Tensor t, const Site& site, const Plate* except) {
  for (const Plate& plate : site.plate_set()) {
    if (except == nullptr || (plate != *except && &plate != site.plate_set().relative(*except)))
      t = expand(t, plate);
  }
  return t;
}

Beams::Beams(const at::Tensor& like, const OptionalGenerator& generator)
    : log_p_(like.new_zeros(1)),
      scores_(log_p_),
      deadline_(like.new_full({}, kNever)),
      log_rest_(-deadline_) {
  times_ = -gumbel_noise_like(scores_, generator);
}

Beams::Extension Beams::extend(const at::Tensor& log_p, int64_t width,
                               const OptionalGenerator& generator) {
  const int64_t variables = log_p.size(1);
  const int64_t classes = log_p.size(2);
  const at::Tensor table = log_p.detach().clamp_min(kImpossible);
  Extension grown{counting(size(), table), counting(0, table).view({size(), 0})};
  for (int64_t variable = 0; variable < variables; ++variable) {
    const at::Tensor scores =
        scores_.unsqueeze(1) + table.select(1, variable).index_select(0, grown.parents);
    // The first child arrives with its parent, and the others by as much later as they would.
    const at::Tensor own = -gumbel_noise_like(scores, generator) - scores;
    const at::Tensor delays = own + (own.amin(1, /*keepdim=*/true) - own).expm1().neg().log();
    const at::Tensor times = times_.unsqueeze(1).logaddexp(delays).flatten();

    const int64_t kept = std::min(width, times.size(0));
    const bool drops = kept < times.size(0);
    const auto [first, order] = times.topk(kept + (drops ? 1 : 0), 0, /*largest=*/false);
    const at::Tensor chosen = order.slice(0, 0, kept);
    if (drops) {
      deadline_ = deadline_.minimum(first.select(0, kept));
      log_rest_ = log_rest_.logaddexp(scores.flatten().scatter(0, chosen, -kNever).logsumexp(0));
    }
    times_ = first.slice(0, 0, kept);
    scores_ = scores.flatten().gather(0, chosen);
    const at::Tensor beams = chosen.div(classes, "floor");
    grown.parents = grown.parents.gather(0, beams);
    grown.outcomes =
        at::cat({grown.outcomes.index_select(0, beams), chosen.remainder(classes).unsqueeze(1)}, 1);
  }
  const at::Tensor places =
      (grown.parents.unsqueeze(1) * variables + counting(variables, table)) * classes +
      grown.outcomes;
  log_p_ = log_p_.gather(0, grown.parents) +
           log_p.flatten().gather(0, places.flatten()).view(places.sizes()).sum(1);
  return grown;
}

// For each deadline and each beam, the log of the chance that its outcome arrives in time.
at::Tensor Beams::log_chances(const at::Tensor& deadlines) const {
  const at::Tensor rate = deadlines.unsqueeze(1) + scores_;
  return at::where(rate < -40, rate, rate.exp().neg().expm1().neg().log());
}

// Beam i's baseline is an unbiased estimate of the cost, given that i was chosen: its own term
// exactly, and the others' by their weights.
at::Tensor Beams::weights_given(const at::Tensor& log_chances, const at::Tensor& density) const {
  const at::Tensor ratios = (log_p_.detach() - log_chances).exp();
  const at::Tensor shares = density.unsqueeze(1) * ratios;
  const at::Tensor weights = shares.sum(0);
  const at::Tensor change = gradient_only(log_p_).expm1();
  if (size() == 1) return weights * (1 + change);
  const at::Tensor others =
      ratios.matmul(change).matmul(shares) - (shares * ratios).sum(0) * change;
  return weights * (1 + change - log_p_.detach().exp() * change) - others;
}

at::Tensor Beams::priority_weights() const {
  return weights_given(log_chances(deadline_.unsqueeze(0)), deadline_.new_ones(1));
}

// The deadline is exponential with the rest's probability as its rate. In its logarithm the
// integrand is smooth and vanishes at both ends, so equal steps are right to about 1e-13.
at::Tensor Beams::unordered_weights() const {
  const auto beams = static_cast<double>(size());
  const double spacing = std::min(0.25, 0.6 / std::sqrt(beams + 1));
  const double low = -32;
  const double high = std::log(beams + 40 + 10 * std::sqrt(beams));
  const auto evenly = [&](int64_t points) {
    return counting(points, scores_).to(scores_.scalar_type()) / (points - 1);
  };
  const auto log_density = [&](const at::Tensor& grid, const at::Tensor& chances) {
    return grid - grid.exp() + chances.sum(1);
  };
  constexpr int64_t kMostPoints = 256;
  const int64_t points = std::lround((high - low) / spacing) + 1;
  at::Tensor grid = evenly(std::min(points, kMostPoints)) * (high - low) + low;
  // With many beams the integrand is a narrow peak. It is log-concave, so each pass can drop the
  // ends that a weight, which divides by at most two chances, would not notice.
  for (int pass = 0; pass < (points > kMostPoints ? 2 : 0); ++pass) {
    const at::Tensor height = log_density(grid, log_chances(grid - log_rest_));
    const at::Tensor negligible = height < height.amax(0) + 3 * low;
    const at::Tensor cell = grid[1] - grid[0];
    const at::Tensor first = grid.masked_fill(negligible, high).amin(0) - cell;
    grid = evenly(kMostPoints) * (grid.masked_fill(negligible, low).amax(0) + cell - first) + first;
  }
  const at::Tensor chances = log_chances(grid - log_rest_);
  return weights_given(chances, log_density(grid, chances).softmax(0));
}

Draw draw_distinct(const Site& site, std::string_view estimator, int64_t samples,
                   at::Tensor (Beams::*weights)() const) {
  const FiniteSupport support(site, estimator);
  site.check_size(std::min(static_cast<double>(samples), support.size()));
  const at::Tensor log_p = over_site(support.log_p(), site);
  Beams beams(log_p, site.generator());
  const at::Tensor outcomes = beams.extend(log_p.unsqueeze(0), samples, site.generator()).outcomes;
  return {.value = site.weighted(support.values(outcomes), (beams.*weights)())};
}

}  // namespace aleator::internal
