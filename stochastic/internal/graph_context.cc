#include "aleator/stochastic/internal/graph_context.h"

#include <ATen/core/grad_mode.h>

namespace aleator::internal {

DrawOwner::Use::Use(DrawOwner& owner, std::string_view operation)
    : owner_(owner.in_use_here() ? nullptr : &owner) {
  std::thread::id nobody;
  TORCH_CHECK(
      owner_ == nullptr || owner.user_.compare_exchange_strong(nobody, std::this_thread::get_id()),
      operation, ": another thread is using this graph; give each thread a graph of its own, ",
      "or take turns under a lock");
}

Dependence DrawOwner::control_flow() {
  if (!eventful_) return {};
  const std::lock_guard lock(mutex_);
  return read_;
}

DrawOwner::Events DrawOwner::events() {
  if (!eventful_) return {};
  const std::lock_guard lock(mutex_);
  return events_;
}

void DrawOwner::on_read(const Dependence& dependence) {
  Dependence seen = dependence;
  at::GradMode::is_enabled() ? seen.paths().cut_all() : seen.paths().detach_all();
  on_export(unite(seen.paths().detached, seen.paths().cut));
  const std::lock_guard lock(mutex_);
  if (open_) read_.add(seen);
  eventful_ = true;
}

void DrawOwner::on_export(const SourceSet& sources) {
  if (finished_ || in_use_here()) return;
  const std::lock_guard lock(mutex_);
  if (open_) events_.exported = unite(events_.exported, without_tags(sources));
  eventful_ = true;
}

void DrawOwner::on_failure(const Dependence& dependence) {
  if (in_use_here()) return;
  const std::lock_guard lock(mutex_);
  if (open_) events_.failed = unite(events_.failed, without_tags(dependence.sources()));
  eventful_ = true;
}

void DrawOwner::own(const Plate& plate) {
  const std::lock_guard lock(mutex_);
  own_plates_.push_back(state_of(plate).ancestry);
}

bool DrawOwner::owns(const Plate& plate) {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(own_plates_, state_of(plate).ancestry) > 0;
}

SourceSet DrawOwner::exported_on(c10::ArrayRef<Plate> plates) {
  if (!eventful_ || in_use_here()) return {};
  const auto is_own = [&](const Plate& plate) { return owns(plate); };
  return std::ranges::any_of(plates, is_own) ? events().exported : SourceSet();
}

void DrawOwner::warn(const std::string& cause, const std::string& message) {
  TORCH_CHECK(!strict_, message);
  {
    const std::lock_guard lock(mutex_);
    if (causes_.contains(cause)) return;
  }
  // First, since a warning that is made an error must be one again.
  emit_warning(message);
  const std::lock_guard lock(mutex_);
  causes_.insert(cause);
  if (first_warning_.empty()) first_warning_ = message;
}

std::string DrawOwner::first_warning() {
  const std::lock_guard lock(mutex_);
  return first_warning_;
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
  ALEATOR_REQUIRE(plates.count() <= static_cast<double>(max_elements_), operation,
                  ": the result would have ", plates.count(), " samples, over the plates [", plates,
                  "], past the limit of ", max_elements_, "; ", kUseParticles);
}

void DrawOwner::close() {
  forget_results();
  decltype(listeners_) freed_unlocked;
  const std::lock_guard lock(mutex_);
  open_ = false;
  finished_ = true;
  read_ = {};
  events_ = {};
  listeners_.swap(freed_unlocked);
}

}  // namespace aleator::internal
