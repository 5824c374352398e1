// Reducing plates, beneath the public functions of reduce.h.
#include <ATen/TensorOperators.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/where.h>

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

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
  if (first != nullptr && link_of(*first) != nullptr) {
    showing_plates(
        [&] { link_of(*first)->check(Link::Use::kReduceParent, *first, plate, operation); },
        [&] { return NamedTensors{{"t", t}}; });
  }
  ALEATOR_REQUIRE(first == nullptr, operation, ": cannot reduce the plate ", plate,
                  " while the weights of the plate ", *first, " vary over it; reduce ",
                  first->name(), " first", plate_table({{"t", t}}));
  if (is_conditional(plate)) all.add(link_of(plate)->table->context, operation);
  return all;
}

at::Tensor reduce(const at::Tensor& t, const Plate& plate, std::string_view operation,
                  DimReduction reduction) {
  check_readable(t, operation);
  const at::Tensor now = has_ancestor(plate) ? follow(t, PlateSet().with_new(plate, operation)) : t;
  const PlateSet all = plates_to_reduce(now, plate, operation);
  Dependence dependence = dependence_of(t);
  dependence.mix(plate);
  return fresh_result(reduction(spread(now, all), all.position(plate)), all.without(plate),
                      std::move(dependence));
}

at::Tensor weighted_mean(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  if (!is_weighted(plate)) return reduce(t, plate, operation, &mean_along);
  if (is_conditional(plate)) return link_of(plate)->mean(t, plate, operation);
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

at::Tensor weights_of(const Plate& plate) {
  return is_weighted(plate) ? hide_dims(plate.weights(), plate, "mean") : at::Tensor();
}

at::Tensor zero_where_weightless(const at::Tensor& t, const at::Tensor& weights) {
  const IgnoreJumps changes_no_product;
  // Finite values stay: a weight of 0 can still have a derivative.
  return t.is_floating_point() ? at::where((weights != 0).to(t.device()) | t.isfinite(), t, 0) : t;
}

}  // namespace aleator::internal
