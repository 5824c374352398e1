#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/where.h>

#include "aleator/wrapper/tracked/internal/tensor/conditional.h"
#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/plate_table.h"

namespace aleator::internal {
namespace {

// A plate of `plates` whose weights vary over `plate`, or null.
const Plate* weighted_over(const PlateSet& plates, const Plate& plate) {
  const auto* found =
      std::ranges::find_if(plates, [&](const Plate& other) { return varies_over(other, plate); });
  return found == plates.end() ? nullptr : found;
}

// The table's plates may be ones that no operator would let meet: see `check_merges`.
at::Tensor conditional_mean(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  const Conditional& conditional = *conditional_of(plate);
  PlateSet all = plates_to_reduce(t, plate, operation);
  all.add(conditional.parents, operation);
  Dependence dependence = dependence_of(t);
  dependence.report_reduction(operation, t, plate);
  dependence.add(conditional.dependence);
  dependence.check_size(is_merged(plate) ? all.without(plate) : all, operation);
  dependence.mix(plate);
  const auto bare = [](const at::Tensor& x) {
    return Tracked::make(physical_of(x), plates_of(x), {});
  };
  at::Tensor mean = bare(t);
  if (!is_merged(plate)) {
    const at::Tensor weights = bare(weights_of(plate)).to(t.device());
    const at::Tensor terms = at_least_float(zero_where_weightless(mean, weights)) * weights;
    mean = Tracked::make(physical_of(terms).sum(plates_of(terms).position(plate)),
                         plates_of(terms).without(plate), {})
               .to(at::result_type(t, weights));
  } else if (plates_of(t).contains(plate)) {
    mean = picked(mean, plate, Tracked::make(conditional.index, conditional.parents, {}));
  }
  if (!mean.is_floating_point() && !mean.is_complex()) mean = mean.to(c10::get_default_dtype());
  all = all.without(plate);
  return fresh_result(spread(mean, all).clone(), all, std::move(dependence));
}

at::Tensor mean_along(const at::Tensor& physical, int64_t dim) {
  const bool whole = !physical.is_floating_point() && !physical.is_complex();
  const at::Tensor values = whole ? physical.to(c10::get_default_dtype()) : physical;
  // As a sum of weight times value, the mean of nothing is 0.
  return physical.size(dim) == 0 ? values.sum(dim) : values.mean(dim);
}

}  // namespace

PlateSet plates_with(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  check_readable(t, operation);
  PlateSet all = plates_of(t);
  showing_plates([&] { all.add(plate, operation); }, [&] { return NamedTensors{{"t", t}}; });
  return all;
}

PlateSet plates_to_reduce(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  PlateSet all = plates_with(t, plate, operation);
  const Plate* first = weighted_over(all, plate);
  ALEATOR_REQUIRE(first == nullptr || !is_lanes(*first), operation, ": cannot reduce the plate ",
                  plate, ", since each of its indices has lanes of its own under Coupled; leave ",
                  "the plate on the cost, make it a dimension of the distribution, or draw with ",
                  "ScoreFunction or Smoothed", plate_table({{"t", t}}));
  ALEATOR_REQUIRE(
      first == nullptr || !is_conditional(*first) || is_summed_out(plate), operation,
      ": cannot reduce the plate ", plate, " while the weights of the plate ", *first,
      " vary over it: '", first->name(), "' is marginalized for each index of '", plate.name(),
      "', so what depends on them all cannot be eliminated exactly; ",
      "leave the plate on the cost, reduce ", first->name(),
      " and the marginalized draws above it first, with mean(), or draw them with ScoreFunction",
      plate_table({{"t", t}}));
  ALEATOR_REQUIRE(first == nullptr, operation, ": cannot reduce the plate ", plate,
                  " while the weights of the plate ", *first, " vary over it; reduce ",
                  first->name(), " first", plate_table({{"t", t}}));
  if (is_conditional(plate)) all.add(conditional_of(plate)->context, operation);
  return all;
}

at::Tensor reduce(const at::Tensor& t, const Plate& plate, std::string_view operation,
                  DimReduction reduction) {
  const PlateSet all = plates_to_reduce(t, plate, operation);
  Dependence dependence = dependence_of(t);
  dependence.report_reduction(operation, t, plate);
  dependence.mix(plate);
  return fresh_result(reduction(spread(t, all), all.position(plate)), all.without(plate),
                      std::move(dependence));
}

at::Tensor weighted_mean(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  if (!is_weighted(plate)) return reduce(t, plate, operation, &mean_along);
  if (is_conditional(plate)) return conditional_mean(t, plate, operation);
  if (has_equal_weights(plate) && t.defined() && t.is_floating_point()) {
    const at::Tensor total = reduce(t, plate, operation, &sum_along);
    const double weight = state_of(plate).common_weight;
    return weight == 1 ? total : total.mul(weight);
  }
  const at::Tensor weights = weights_of(plate);
  check_readable(t, operation);
  const at::Tensor beside = weights.device() == t.device() ? weights : weights.to(t.device());
  const at::Tensor terms =
      at_least_float(zero_where_weightless(t, beside)) * at_least_float(beside);
  return reduce(terms, plate, operation, &sum_along).to(at::result_type(t, weights));
}

at::Tensor revealed(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  const PlateSet all = plates_to_reduce(t, plate, operation);
  return Tracked::make(spread(t, all).movedim(all.position(plate), all.size() - 1).contiguous(),
                       all.without(plate), dependence_of(t));
}

at::Tensor weights_of(const Plate& plate) {
  return is_weighted(plate) ? hide_dims(plate.weights(), plate, "mean") : at::Tensor();
}

at::Tensor zero_where_weightless(const at::Tensor& t, const at::Tensor& weights) {
  // Finite values stay: a weight of 0 can still have a derivative.
  return t.is_floating_point() ? at::where((weights != 0).to(t.device()) | t.isfinite(), t, 0) : t;
}

at::Tensor mean_except(at::Tensor t, const PlateSet& kept) {
  if (dependence_of(t).empty() && t.is_floating_point() && plates_of(t).has_equal_weights()) {
    PlateSet left;
    PlateSet gone;
    c10::DimVector dims;
    for (int64_t i = 0; const Plate& plate : plates_of(t)) {
      (kept.contains(plate) ? left : gone).add(plate, "mean");
      if (!kept.contains(plate)) dims.push_back(i);
      ++i;
    }
    if (dims.empty()) return t;
    if (std::ranges::none_of(gone, &is_weighted))
      return fresh_result(physical_of(t).mean(dims), left, {});
    const at::Tensor total = physical_of(t).sum(dims);
    return fresh_result(gone.equal_weight() == 1 ? total : total.mul(gone.equal_weight()), left,
                        {});
  }
  while (std::ranges::none_of(kept, &is_summed_out)) {
    const PlateSet summed_out = plates_of(t).where(&is_summed_out);
    if (summed_out.empty()) break;
    t = weighted_mean(t, best_to_average(summed_out), "mean");
  }
  // Newest first, since weights vary only over older plates. They can also bring older plates in.
  for (int64_t i = plates_of(t).size() - 1; i >= 0; --i) {
    const PlateSet& plates = plates_of(t);
    if (kept.contains(plates[i]) || weighted_over(plates, plates[i]) != nullptr) continue;
    t = weighted_mean(t, plates[i], "mean");
    i = plates_of(t).size();
  }
  return t;
}

}  // namespace aleator::internal
