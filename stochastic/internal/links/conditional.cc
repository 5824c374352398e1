#include "aleator/stochastic/internal/links/conditional.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/result_type.h>
#include <c10/core/InferenceMode.h>

#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

Conditional::Conditional(const PlateSet& parents, const PlateSet& plates) {
  table = {parents, plates.where(std::not_fn(&is_conditional))};
  for (const Plate& parent : parents) {
    if (is_conditional(parent))
      table->depth = std::max(table->depth, link_of(parent)->table->depth + 1);
  }
}

void Conditional::check(Use use, const Plate& own, const Plate& other,
                        std::string_view operation) const {
  ALEATOR_REQUIRE(
      use != Use::kReduceParent || is_summed_out(other), operation, ": cannot reduce the plate ",
      other, " while the weights of the plate ", own, " vary over it: '", own.name(),
      "' is marginalized for each index of '", other.name(),
      "', so what depends on them all cannot be eliminated exactly; ",
      "leave the plate on the cost, reduce ", own.name(),
      " and the marginalized draws above it first, with mean(), or draw them with ScoreFunction");
  const uint64_t oldest = first_merge.load(std::memory_order_relaxed);
  if (use != Use::kMeet || oldest == 0) return;
  const Plate* merged = find_above(other, oldest, [&](const Plate& above) {
    return is_merged(above) && parents_of(above).contains(own);
  });
  ALEATOR_REQUIRE(merged == nullptr, operation, ": a value on ", own,
                  ", from before a merge, meets one on ", other,
                  ", from after it, though merge declared that only its state matters from ",
                  "then on; compute the older value again from what merge returned, use it ",
                  "before the merge, or make it part of the state with stack()");
}

const at::Tensor& Conditional::weights(const Plate& own) const {
  if (!index.defined()) return Link::weights(own);
  std::call_once(expanded_, [&] {
    dependence.check_size(table->parents.with_new(own, "weights"), "weights");
    const c10::InferenceMode usable_in_training(false);
    one_hot_ =
        make_tracked(at::one_hot(index, own.size()).to(at::kFloat), table->parents, dependence);
  });
  return one_hot_;
}

// It works without dependence, since the table's plates may be ones that no operator lets meet.
at::Tensor Conditional::mean(const at::Tensor& t, const Plate& own,
                             std::string_view operation) const {
  PlateSet all = plates_to_reduce(t, own, operation);
  all.add(table->parents, operation);
  Dependence mixed = dependence_of(t);
  mixed.add(dependence);
  mixed.check_size(index.defined() ? all.without(own) : all, operation);
  mixed.mix(own);

  const auto bare = [](const at::Tensor& x) {
    return make_tracked(physical_of(x), plates_of(x), {});
  };
  at::Tensor mean = bare(t);
  if (!index.defined()) {
    const at::Tensor chances = bare(weights_of(own)).to(t.device());
    const at::Tensor terms = at_least_float(zero_where_weightless(mean, chances)) * chances;
    mean = make_tracked(physical_of(terms).sum(plates_of(terms).position(own)),
                        plates_of(terms).without(own), {})
               .to(at::result_type(t, chances));
  } else if (plates_of(t).contains(own)) {
    mean = picked(mean, own, make_tracked(index, table->parents, {}));
  }
  if (!mean.is_floating_point() && !mean.is_complex()) mean = mean.to(c10::get_default_dtype());
  all = all.without(own);
  return fresh_result(spread(mean, all).clone(), all, std::move(mixed));
}

bool Conditional::may_descend_from(const Link& older) const {
  const SourceSet& theirs = static_cast<const Conditional&>(older).dependence.sources();
  return !theirs || contains(dependence.sources(), newest_source(theirs));
}

}  // namespace aleator::internal
