#include "aleator/wrapper/tracked/stacking.h"

#include <c10/util/accumulate.h>

namespace aleator::internal {
namespace {

bool samples_lie_apart(const at::Tensor& stacked, int64_t plates) {
  const int64_t extent = extent_of(stacked.sizes().slice(plates), stacked.strides().slice(plates));
  for (int64_t dim = 0; dim < plates; ++dim) {
    if (stacked.size(dim) > 1 && stacked.stride(dim) < extent) return false;
  }
  return true;
}

}  // namespace

at::Tensor aligned(const at::Tensor& tensor, const PlateSet& plates, int64_t rank) {
  const at::Tensor& stacked = stacked_of(tensor);
  const PlateSet& own = plates_of(tensor);
  if (own.empty()) return stacked;
  // Broadcasting supplies the plates before the first of its own.
  c10::DimVector sizes;
  for (int64_t i = plates.position(own[0]); i < plates.size(); ++i) {
    sizes.push_back(own.contains(plates[i]) ? plates[i].size() : 1);
  }
  sizes.append(rank - tensor.dim(), 1);
  sizes.append(tensor.sizes().begin(), tensor.sizes().end());
  return static_cast<int64_t>(sizes.size()) == stacked.dim() ? stacked : stacked.view(sizes);
}

at::Tensor spread(const at::Tensor& tensor, const PlateSet& plates) {
  if (plates_of(tensor).size() == plates.size()) return stacked_of(tensor);
  return aligned(tensor, plates, tensor.dim()).expand(plates.sizes(tensor.sizes()));
}

at::Tensor fold(const at::Tensor& tensor, const PlateSet& plates, int64_t dim) {
  const at::Tensor samples = spread(tensor, plates).flatten(0, plates.size() - 1);
  return (dim == 0 ? samples : samples.movedim(0, dim)).flatten(dim, dim + 1);
}

at::Tensor unfold(const at::Tensor& folded, const PlateSet& plates, int64_t dim) {
  const int64_t count = c10::multiply_integers(plates.sizes());
  const at::Tensor split = folded.unflatten(dim, {count, folded.size(dim) / count});
  return (dim == 0 ? split : split.movedim(dim, 0)).unflatten(0, plates.sizes());
}

at::Tensor some_sample(at::Tensor stacked, const PlateSet& own, const PlateSet& plates) {
  for (const Plate& plate : own) {
    stacked = stacked.select(0, (plates.position(plate) + 1) % plate.size());
  }
  return stacked;
}

at::Tensor fresh_result(at::Tensor stacked, const PlateSet& plates, Dependence dependence) {
  if (!plates.empty() && stacked.layout() == at::kStrided && !stacked.is_contiguous() &&
      !samples_lie_apart(stacked, plates.size())) {
    const c10::DimVector order = memory_order(stacked.strides(), plates.size());
    stacked = unpermute(stacked.permute(order).contiguous(), order);
  }
  return Wrapper::make<Tracked>(std::move(stacked), plates, std::move(dependence));
}

at::Tensor alias_result(at::Tensor stacked, const PlateSet& plates, Dependence dependence,
                        const at::Tensor& base) {
  at::Tensor result = Tracked::make(std::move(stacked), plates, std::move(dependence));
  Tracked::of(result)->share_memory_with(base);
  return result;
}

}  // namespace aleator::internal
