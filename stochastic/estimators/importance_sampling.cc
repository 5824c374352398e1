#include "aleator/stochastic/estimators/importance_sampling.h"

#include <ATen/core/grad_mode.h>
#include <c10/util/accumulate.h>

#include "aleator/stochastic/estimator_tools.h"

namespace aleator {
namespace {

// Each possible value of a finite support, and otherwise a few draws, must be possible for both.
void check_covers(const Site& site, const Distribution& proposal, int64_t samples) {
  const at::NoGradGuard no_grad;
  const Distribution& target = site.family();
  std::string problem;
  if ((target.support_kind() == SupportKind::kDiscrete) !=
      (proposal.support_kind() == SupportKind::kDiscrete)) {
    problem = "one of the two is discrete, and the other is not";
  } else if (target.support_kind() == SupportKind::kReal &&
             proposal.support_kind() != SupportKind::kReal) {
    problem = "its support is bounded";
  } else if (proposal.has_enumerate_support() && !target.has_enumerate_support()) {
    problem = "its support is finite";
  } else {
    try {
      const bool listed =
          target.has_enumerate_support() && target.event_shape() == proposal.event_shape();
      // Listing one-hot vectors would take the square of their length, so list their classes.
      const bool by_class =
          listed && target.hot_index() != nullptr && proposal.hot_index() != nullptr;
      const Distribution& p = by_class ? *target.hot_index() : target;
      const Distribution& q = by_class ? *proposal.hot_index() : proposal;
      const at::Tensor values = listed ? p.enumerate_support() : site.sample_stack(samples);
      at::Tensor covered = q.log_prob(values) > -ext::kInf;
      if (listed) covered = covered | (p.log_prob(values) == -ext::kInf);
      if (!ext::always(covered)) problem = "it gives a possible value no probability";
    } catch (const c10::Error& error) {
      problem = error.msg();
    }
  }
  TORCH_CHECK(problem.empty(), "sample '", site.name(), "': ImportanceSampling would be biased, ",
              "because the proposal does not cover this ", target.name(), " (", problem,
              "); use a proposal that can draw all that it can");
}

}  // namespace

ImportanceSampling::ImportanceSampling(AnyDistribution proposal, int64_t samples)
    : proposal_(std::move(proposal)),
      samples_(ext::at_least(1, "ImportanceSampling", "samples", samples)) {}

Draw ImportanceSampling::draw(const Site& site) const {
  ext::check_fixed_support(site, "ImportanceSampling");
  const Site proposed = site.with(*proposal_);
  const c10::DimVector shape = site.draw_shape();
  const c10::DimVector part = proposed.draw_shape();
  TORCH_CHECK(part.size() <= shape.size() && std::equal(part.rbegin(), part.rend(), shape.rbegin()),
              "sample '", site.name(), "': the proposal's draws have the shape ",
              at::IntArrayRef(part), ", which is not the end of ", at::IntArrayRef(shape),
              "; expand its parameters");
  site.check_size(static_cast<double>(samples_));
  check_covers(site, proposed.family(), samples_);

  const int64_t repeats = c10::multiply_integers(shape.begin(), shape.end() - part.size());
  const at::Tensor drawn = proposed.sample_stack(samples_ * repeats);
  const at::Tensor log_q = proposed.log_prob(drawn).detach().view({samples_, repeats}).sum(1);
  c10::DimVector stacked(shape);
  stacked.insert(stacked.begin(), samples_);
  const at::Tensor values = drawn.reshape(stacked);
  const ext::Unrounded precise;
  // Unlike the site's, this checks that the values lie in the support.
  const at::Tensor log_p =
      ext::wide(site.distribution().log_prob(values)).reshape({samples_, -1}).sum(1);
  const at::Tensor ratios = (log_p.detach() - log_q).exp();
  const at::Tensor change = gradient_only(log_p).expm1();
  at::Tensor weights = 1 + change;
  if (samples_ > 1) {
    const at::Tensor tilts = ratios * change;
    weights = weights - (tilts.sum() - tilts) / (samples_ - 1);
  }
  return {.value = proposed.weighted(values, ratios * weights / samples_)};
}

}  // namespace aleator
