#include "aleator/stochastic/internal/masks.h"

#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator::internal {

uint64_t Masks::add(const at::Tensor& alive) {
  const TensorLock lock(alive);
  check_readable(alive, "mask");
  TORCH_CHECK(alive.scalar_type() == at::kBool, "mask: alive must be boolean, but is ",
              alive.scalar_type(), "; compare it, as in alive != 0");
  TORCH_CHECK(alive.numel() == 1,
              "mask: alive must be one boolean for each sample, but has the shape ", alive.sizes(),
              "; hide its dimensions as plates, with wrap() or independent()");
  // A copy, because the caller may update it in place for the next step.
  const at::Tensor copy =
      physical_of(alive).clone(at::MemoryFormat::Contiguous).view(plates_of(alive).sizes());
  Mask mask{next_id(), Tracked::make(copy, plates_of(alive), {}), dependence_of(alive)};
  if (const at::Tensor& outer = this->alive(); outer.defined()) {
    const at::Device device = outer.is_cpu() ? alive.device() : outer.device();
    mask.alive = outer.to(device).logical_and(mask.alive.to(device));
    mask.dependence.add(dependence());
  }
  return masks_.emplace_back(std::move(mask)).number;
}

void Masks::remove(uint64_t number) {
  masks_.erase(std::ranges::find(masks_, number, &Mask::number), masks_.end());
}

at::Tensor detached_outside(const at::Tensor& t, const at::Tensor& mask) {
  const at::Tensor& physical = physical_of(t);
  if (!physical.requires_grad() && !physical._fw_grad(0).defined()) return t;
  PlateSet plates = plates_of(t);
  plates.add(plates_of(mask), "mask");
  const at::Tensor all = spread(t, plates);
  return fresh_result(all.where(aligned(mask, plates, t.dim()).to(t.device()), all.detach()),
                      plates, dependence_of(t));
}

}  // namespace aleator::internal
