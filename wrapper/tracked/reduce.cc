#include "aleator/wrapper/tracked/reduce.h"

#include <ATen/TensorOperators.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/wrapper/tracked/internal/tensor/ancestry.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"
#include "aleator/wrapper/tracked/internal/tensor/reduction.h"

namespace aleator {
namespace {

using internal::FunctionScope;
using internal::reduce;
using internal::weighted_mean;

FunctionScope announce(std::string_view name, const at::Tensor& t, const Plate& plate) {
  return {name, [&] { return FunctionScope::Arguments{{"t", t}, {"plate", plate.name()}}; }};
}

}  // namespace

at::Tensor expand(const at::Tensor& t, const Plate& plate) {
  if (const Plate* relative = internal::plates_of(t).relative(plate)) {
    if (relative->id() > plate.id()) return t;
    return announce("aleator::expand", t, plate).returns(internal::follow(t, plate));
  }
  const internal::PlateSet all = internal::plates_with(t, plate, "expand");
  if (all == internal::plates_of(t)) return t;
  internal::dependence_of(t).check_plates(all, "expand");
  FunctionScope scope = announce("aleator::expand", t, plate);
  at::Tensor copies = internal::spread(t, all).clone(at::MemoryFormat::Contiguous);
  return scope.returns(internal::Tracked::make(std::move(copies), all, internal::dependence_of(t)));
}

at::Tensor sum(const at::Tensor& t, const Plate& plate) {
  FunctionScope scope = announce("aleator::sum", t, plate);
  return scope.returns(reduce(t, plate, "sum", &internal::sum_along));
}

at::Tensor logsumexp(const at::Tensor& t, const Plate& plate) {
  FunctionScope scope = announce("aleator::logsumexp", t, plate);
  return scope.returns(reduce(t, plate, "logsumexp", [](const at::Tensor& physical, int64_t dim) {
    return physical.logsumexp(dim);
  }));
}

at::Tensor mean(const at::Tensor& t, const Plate& plate) {
  FunctionScope scope = announce("aleator::mean", t, plate);
  return scope.returns(weighted_mean(t, plate, "mean"));
}

at::Tensor variance(const at::Tensor& t, const Plate& plate) {
  FunctionScope scope = announce("aleator::variance", t, plate);
  const at::Tensor centre = weighted_mean(t, plate, "variance");
  const at::Tensor distance = t.to(centre.scalar_type()) - centre;
  return scope.returns(weighted_mean((distance.is_complex() ? distance.abs() : distance).square(),
                                     plate, "variance"));
}

}  // namespace aleator
