#include "aleator/stochastic/estimators/sum_and_sample.h"

#include <ATen/ops/cat.h>

#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/finite_support.h"

namespace aleator {
namespace {

struct Split {
  at::Tensor likeliest;
  // Draws from the other outcomes, and the total probability of those. Undefined if there are none.
  at::Tensor others;
  at::Tensor rest;
};

// The variables are independent, so a beam search finds the likeliest outcomes exactly, and every
// other outcome starts with one prefix that it dropped. A draw from the rest picks such a prefix by
// the Gumbel-max trick, and keeps the end of an ordinary draw.
Split split(const Site& site, const FiniteSupport& support, int64_t summed, int64_t samples) {
  const int64_t classes = support.classes();
  const at::Tensor table = support.scores();
  at::Tensor scores = table.new_zeros(1);
  Split parts{.likeliest = ext::counting(0, table).view({1, 0}), .others = support.sample(samples)};
  at::Tensor best = table.new_full({samples, 1}, -ext::kInf);
  for (int64_t variable = 0; variable < support.variables(); ++variable) {
    const at::Tensor candidates = (scores.unsqueeze(1) + table.select(0, variable)).flatten();
    const auto prefixes = [&](const at::Tensor& chosen) {
      return at::cat({parts.likeliest.index_select(0, chosen.div(classes, "floor")),
                      chosen.remainder(classes).unsqueeze(1)},
                     1);
    };
    const auto [top, kept] = candidates.topk(std::min(summed, candidates.size(0)));
    if (summed < candidates.size(0)) {
      const at::Tensor dropped = candidates.scatter(0, kept, -ext::kInf);
      const at::Tensor noise = site.uniform({samples, dropped.size(0)}).clamp_min(0x1p-55);
      const auto [key, chosen] = (dropped - noise.log().neg().log()).max(1, /*keepdim=*/true);
      const at::Tensor replaced =
          at::cat({prefixes(chosen.squeeze(1)), parts.others.slice(1, variable + 1)}, 1);
      parts.others = at::where(key > best, replaced, parts.others);
      best = best.maximum(key);
      parts.rest = parts.rest.defined() ? parts.rest + dropped.exp().sum() : dropped.exp().sum();
    }
    parts.likeliest = prefixes(kept);
    scores = top;
  }
  return parts;
}

}  // namespace

SumAndSample::SumAndSample(int64_t summed, int64_t samples)
    : summed_(ext::at_least(1, "SumAndSample", "summed", summed)),
      samples_(ext::at_least(1, "SumAndSample", "samples", samples)) {}

Draw SumAndSample::draw(const Site& site) const {
  const FiniteSupport support(site, "SumAndSample");
  const auto count = static_cast<double>(samples_);
  site.check_size(std::min(static_cast<double>(summed_) + count, support.size()));
  const Split parts = split(site, support, summed_, samples_);
  const at::Tensor log_p = support.log_prob(parts.likeliest);
  const at::Tensor p = log_p.exp();
  if (!parts.rest.defined()) {
    return {.value = site.weighted(support.values(parts.likeliest), p), .exact = true};
  }

  // The changes of all the weights have mean 0, so each may take a baseline that its own outcome
  // does not decide: the estimate from the other outcomes.
  const at::Tensor share = parts.rest / count;
  const at::Tensor tilts = share * gradient_only(support.log_prob(parts.others)).expm1();
  const at::Tensor summed_tilt = gradient_only(p).sum();
  const at::Tensor tilt = summed_tilt + tilts.sum();
  at::Tensor sampled = share + tilts;
  at::Tensor lent = log_p.detach().softmax(0);
  if (samples_ > 1) {
    lent = p.detach();
    sampled = sampled - summed_tilt * share - (tilts.sum() - tilts) * parts.rest / (count - 1);
  }
  return {.value = site.weighted(support.values(at::cat({parts.likeliest, parts.others})),
                                 at::cat({p - lent * tilt, sampled}))};
}

}  // namespace aleator
