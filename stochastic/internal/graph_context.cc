#include "aleator/stochastic/internal/graph_context.h"

#include <ATen/core/grad_mode.h>

namespace aleator::internal {

Dependence DrawOwner::control_flow() {
  const std::lock_guard lock(mutex_);
  return read_;
}

void DrawOwner::on_read(const Dependence& dependence) {
  Dependence seen = dependence;
  at::GradMode::is_enabled() ? seen.paths().cut_all() : seen.paths().detach_all();
  const std::lock_guard lock(mutex_);
  if (open_) read_.add(seen);
}

void DrawOwner::listen(const Plate& plate, ReductionListener listener) {
  const std::lock_guard lock(mutex_);
  listeners_.emplace(plate.id(), std::make_shared<ReductionListener>(std::move(listener)));
}

void DrawOwner::on_reduction(std::string_view operation, const at::Tensor& t, const Plate& plate) {
  std::unique_lock lock(mutex_);
  const auto found = listeners_.find(plate.id());
  if (found == listeners_.end()) return;
  const std::shared_ptr<ReductionListener> listener = found->second;
  lock.unlock();
  (*listener)(operation, t);
}

void DrawOwner::check_plates(const PlateSet& plates, std::string_view operation) const {
  TORCH_CHECK(plates.count() <= static_cast<double>(max_elements_), operation,
              ": the result would have ", plates.count(), " samples, over the plates [", plates,
              "], past the limit of ", max_elements_, "; ", kUseParticles);
}

void DrawOwner::close() {
  forget_results();
  decltype(listeners_) freed_unlocked;
  const std::lock_guard lock(mutex_);
  open_ = false;
  read_ = {};
  listeners_.swap(freed_unlocked);
}

}  // namespace aleator::internal
