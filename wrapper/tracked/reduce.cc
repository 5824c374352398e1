#include "aleator/wrapper/tracked/reduce.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include "aleator/dispatch/step.h"
#include "aleator/wrapper/tracked/lines.h"
#include "aleator/wrapper/tracked/stacking.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {
namespace {

using internal::Dependence;
using internal::PlateSet;
using internal::Step;

Step step_over(std::string_view name, const at::Tensor& t, const Plate& plate) {
  return {name, [&] { return Step::Arguments{{"t", t}, {"plate", plate.name()}}; }};
}

// A plate of `plates` whose weights vary over `plate`, or null.
const Plate* weighted_over(const PlateSet& plates, const Plate& plate) {
  const auto* found = std::ranges::find_if(plates, [&](const Plate& other) {
    return other.weights().defined() && internal::plates_of(other.weights()).contains(plate);
  });
  return found == plates.end() ? nullptr : found;
}

PlateSet plates_with(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  internal::check_readable(t, operation);
  PlateSet all = internal::plates_of(t);
  all.add(plate, operation);
  return all;
}

// The plates of `t` and `plate`, which must be free to go.
PlateSet plates_to_reduce(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  PlateSet all = plates_with(t, plate, operation);
  const Plate* first = weighted_over(all, plate);
  TORCH_CHECK(first == nullptr, operation, ": cannot reduce the plate ", plate,
              " while the weights of the plate ", *first, " vary over it; reduce ", first->name(),
              " first");
  return all;
}

template <class Reduction>
at::Tensor reduce(const at::Tensor& t, const Plate& plate, std::string_view operation,
                  Reduction reduction) {
  const PlateSet all = plates_to_reduce(t, plate, operation);
  Dependence dependence = internal::dependence_of(t);
  dependence.mix(plate.id());
  return internal::fresh_result(reduction(internal::spread(t, all), all.position(plate)),
                                all.without(plate), std::move(dependence));
}

at::Tensor add_up(const at::Tensor& stacked, int64_t dim) { return stacked.sum(dim); }

at::Tensor as_floating(const at::Tensor& t) {
  return t.is_floating_point() || t.is_complex() ? t : t.to(c10::get_default_dtype());
}

at::Tensor weighted_mean(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  const at::Tensor weights = internal::weights_of(plate);
  if (!weights.defined()) {
    return reduce(t, plate, operation, [](const at::Tensor& stacked, int64_t dim) {
      return as_floating(stacked).mean(dim);
    });
  }
  internal::check_readable(t, operation);
  return reduce(internal::zero_where_weightless(t, weights) * weights, plate, operation, add_up);
}

}  // namespace

at::Tensor expand(const at::Tensor& t, const Plate& plate) {
  if (const Plate* relative = internal::plates_of(t).relative(plate)) {
    if (relative->id() > plate.id()) return t;
    return step_over("aleator::expand", t, plate).returns(internal::follow(t, plate));
  }
  PlateSet all = plates_with(t, plate, "expand");
  if (all == internal::plates_of(t)) return t;
  Step step = step_over("aleator::expand", t, plate);
  at::Tensor copies = internal::spread(t, all).clone(at::MemoryFormat::Contiguous);
  return step.returns(internal::Tracked::make(std::move(copies), all, internal::dependence_of(t)));
}

at::Tensor sum(const at::Tensor& t, const Plate& plate) {
  Step step = step_over("aleator::sum", t, plate);
  return step.returns(reduce(t, plate, "sum", add_up));
}

at::Tensor logsumexp(const at::Tensor& t, const Plate& plate) {
  Step step = step_over("aleator::logsumexp", t, plate);
  if (const auto watcher = internal::state_of(plate).watcher.lock()) (*watcher)(t);
  return step.returns(reduce(t, plate, "logsumexp", [](const at::Tensor& stacked, int64_t dim) {
    return stacked.logsumexp(dim);
  }));
}

at::Tensor mean(const at::Tensor& t, const Plate& plate) {
  Step step = step_over("aleator::mean", t, plate);
  return step.returns(weighted_mean(t, plate, "mean"));
}

at::Tensor variance(const at::Tensor& t, const Plate& plate) {
  Step step = step_over("aleator::variance", t, plate);
  const at::Tensor centre = weighted_mean(t, plate, "variance");
  const at::Tensor distance = t.to(centre.scalar_type()) - centre;
  return step.returns(weighted_mean((distance.is_complex() ? distance.abs() : distance).square(),
                                    plate, "variance"));
}

namespace internal {

at::Tensor revealed(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  const PlateSet all = plates_to_reduce(t, plate, operation);
  return Tracked::make(spread(t, all).movedim(all.position(plate), all.size() - 1).contiguous(),
                       all.without(plate), dependence_of(t));
}

at::Tensor weights_of(const Plate& plate) {
  return plate.weights().defined() ? wrap(plate.weights(), plate) : at::Tensor();
}

at::Tensor zero_where_weightless(const at::Tensor& t, const at::Tensor& weights) {
  // Finite values stay: a weight of 0 can still have a derivative.
  return t.is_floating_point() ? at::where((weights != 0) | t.isfinite(), t, 0) : t;
}

at::Tensor mean_except(at::Tensor t, const PlateSet& kept) {
  // Newest first, since weights vary only over older plates. They can also bring older plates in.
  for (int64_t i = plates_of(t).size() - 1; i >= 0; --i) {
    const PlateSet& plates = plates_of(t);
    if (kept.contains(plates[i]) || weighted_over(plates, plates[i]) != nullptr) continue;
    t = mean(t, plates[i]);
    i = plates_of(t).size();
  }
  return t;
}

}  // namespace internal
}  // namespace aleator
