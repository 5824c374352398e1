#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/where.h>

#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator::internal {
namespace {

// A plate of `plates` whose weights vary over `plate`, or null.
const Plate* weighted_over(const PlateSet& plates, const Plate& plate) {
  const auto* found = std::ranges::find_if(plates, [&](const Plate& other) {
    return other.weights().defined() && plates_of(other.weights()).contains(plate);
  });
  return found == plates.end() ? nullptr : found;
}

// The plates of `t` and `plate`, which must be free to go.
PlateSet plates_to_reduce(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  PlateSet all = plates_with(t, plate, operation);
  const Plate* first = weighted_over(all, plate);
  ALEATOR_REQUIRE(first == nullptr, operation, ": cannot reduce the plate ", plate,
                  " while the weights of the plate ", *first, " vary over it; reduce ",
                  first->name(), " first");
  return all;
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
  all.add(plate, operation);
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
  if (!plate.weights().defined()) return reduce(t, plate, operation, &mean_along);
  if (state_of(plate).adds_up && t.defined() && t.is_floating_point())
    return reduce(t, plate, operation, &sum_along);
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
  return plate.weights().defined() ? hide_dims(plate.weights(), plate, "mean") : at::Tensor();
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
    if (std::ranges::none_of(gone, &Plate::ordered))
      return fresh_result(physical_of(t).mean(dims), left, {});
    const at::Tensor total = physical_of(t).sum(dims);
    return fresh_result(gone.equal_weight() == 1 ? total : total.mul(gone.equal_weight()), left,
                        {});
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
