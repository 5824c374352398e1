#include "aleator/wrapper/tracked/internal/tensor/layout.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/index.h>

#include <numeric>

#include "aleator/dispatch/internal/transforms.h"

namespace aleator::internal {
namespace {

bool samples_lie_apart(const at::Tensor& physical, int64_t plates) {
  const int64_t extent =
      extent_of(physical.sizes().slice(plates), physical.strides().slice(plates));
  for (int64_t dim = 0; dim < plates; ++dim) {
    if (physical.size(dim) > 1 && physical.stride(dim) < extent) return false;
  }
  return true;
}

}  // namespace

at::Tensor picked(const at::Tensor& tensor, const Plate& plate, const at::Tensor& index) {
  PlateSet plates = plates_of(tensor).without(plate);
  plates.add(plates_of(index), "merge");
  c10::List<std::optional<at::Tensor>> indices;
  for (const Plate& own : plates_of(tensor)) {
    if (own == plate) {
      indices.push_back(aligned(index, plates, 0).to(tensor.device()));
      continue;
    }
    c10::DimVector sizes(plates.size() - plates.position(own), 1);
    sizes[0] = own.size();
    indices.push_back(at::arange(own.size(), tensor.options().dtype(at::kLong)).view(sizes));
  }
  return fresh_result(at::index(physical_of(tensor), indices), plates, dependence_of(tensor));
}

at::Tensor fold(const at::Tensor& tensor, const PlateSet& plates, int64_t dim) {
  const at::Tensor samples = spread(tensor, plates).flatten(0, plates.size() - 1);
  return (dim == 0 ? samples : samples.movedim(0, dim)).flatten(dim, dim + 1);
}

at::Tensor unfold(const at::Tensor& folded, const PlateSet& plates, int64_t dim) {
  const int64_t count = static_cast<int64_t>(plates.count());
  const at::Tensor split = folded.unflatten(dim, {count, folded.size(dim) / count});
  return (dim == 0 ? split : split.movedim(dim, 0)).unflatten(0, plates.sizes());
}

c10::DimVector order_of(c10::ArrayRef<Plate> wanted, const PlateSet& set, int64_t dims) {
  c10::DimVector order(dims);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 0; i < wanted.size(); ++i) order[i] = set.position(wanted[i]);
  return order;
}

at::Tensor hide_dims(const at::Tensor& t, c10::ArrayRef<Plate> plates, std::string_view operation,
                     Dependence more) {
  for (size_t i = 0; i < plates.size(); ++i) {
    const auto dim = static_cast<int64_t>(i);
    TORCH_CHECK(dim < t.dim() && t.size(dim) == plates[i].size(), operation, ": the plate ",
                plates[i], " does not fit a tensor whose dimensions to hide start with ", t.sizes(),
                "; make the plate with that dimension's size, or unflatten a dimension that holds "
                "several plates",
                plate_table({{"t", t}}));
  }
  const PlateSet& own = plates_of(t);
  PlateSet all = showing_plates([&] { return own.with_new(plates, operation); },
                                [&] { return NamedTensors{{"t", t}}; });
  std::vector<Plate> present(own.begin(), own.end());
  present.insert(present.end(), plates.begin(), plates.end());
  const at::Tensor& physical = physical_of(t);
  at::Tensor sorted = unpermute(physical, order_of(present, all, physical.dim()));
  more.add(dependence_of(t));
  at::Tensor hidden = alias_result(std::move(sorted), all, std::move(more), t);
  if (Tracked::of(t) != nullptr) {
    for (const Plate& plate : plates) Tracked::of(hidden)->note_hidden(plate);
  }
  return hidden;
}

at::Tensor some_sample(at::Tensor physical, const PlateSet& own, const PlateSet& plates) {
  for (const Plate& plate : own) {
    physical = plate.size() == 0 ? physical.sum(0, false, physical.scalar_type())
                                 : physical.select(0, (plates.position(plate) + 1) % plate.size());
  }
  return physical;
}

at::Tensor fresh_result(at::Tensor physical, const PlateSet& plates, Dependence dependence) {
  if (!plates.empty() && physical.layout() == at::kStrided && !physical.is_contiguous() &&
      !samples_lie_apart(physical, plates.size())) {
    const c10::DimVector order = memory_order(physical.strides(), plates.size());
    physical = unpermute(physical.permute(order).contiguous(), order);
  }
  return Wrapper::make<Tracked>(std::move(physical), plates, std::move(dependence));
}

at::Tensor alias_result(at::Tensor physical, const PlateSet& plates, Dependence dependence,
                        const at::Tensor& base) {
  // So that the result stays outside the transform's wrappers. See `kKeyAboveTransforms`.
  if (in_transform() && !belongs_to_transform(physical)) physical = physical.alias();
  at::Tensor result = make_tracked(std::move(physical), plates, std::move(dependence));
  Tracked::of(result)->share_memory_with(base);
  return result;
}

}  // namespace aleator::internal
