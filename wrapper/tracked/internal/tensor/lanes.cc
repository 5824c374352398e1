#include "aleator/wrapper/tracked/internal/tensor/lanes.h"

#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {

at::Tensor main_path(const at::Tensor& t, const Plate* kept) {
  const PlateSet& plates = plates_of(t);
  if (!has_lanes(plates)) return t;
  const auto stays = [&](const Plate& plate) {
    return !is_lanes(plate) || (kept != nullptr && plate == *kept);
  };
  at::Tensor physical = physical_of(t);
  for (int64_t i = plates.size() - 1; i >= 0; --i) {
    if (!stays(plates[i])) physical = physical.select(i, 0);
  }
  return Tracked::make(std::move(physical), plates.where(stays), dependence_of(t));
}

at::Tensor agrees_with_main(const at::Tensor& t, const Plate& lanes) {
  const at::Tensor all = physical_of(t).detach();
  const at::Tensor main = all.narrow(plates_of(t).position(lanes), 0, 1);
  at::Tensor same = all.eq(main);
  if (!at::isIntegralType(t.scalar_type(), /*includeBool=*/true))
    same = same.logical_or(all.isnan().logical_and(main.isnan()));
  return t.dim() == 0 ? same : same.flatten(plates_of(t).size()).all(-1);
}

}  // namespace aleator::internal
