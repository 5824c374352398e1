#include "aleator/stochastic/internal/graph_context.h"

#include <ATen/core/grad_mode.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/wrapper/tracked/internal/tensor/conditional.h"

namespace aleator::internal {

std::string_view way_to_shrink(const PlateSet& plates) {
  if (std::ranges::count_if(plates, &is_conditional) < 2) {
    return "draw one sample at each step of a graph with several particles, or raise the graph's "
           "max_elements";
  }
  return "a value that depends on many marginalized draws is a table over them all, so give each "
         "step's term to add_cost, observe or factor instead of keeping a total or a stack; "
         "merge() a running count or state; or raise the graph's max_elements";
}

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
  own_plates_.insert(state_of(plate).ancestry);
  state_of(plate).of_samples = true;
}

bool DrawOwner::owns(const Plate& plate) {
  const std::lock_guard lock(mutex_);
  return own_plates_.contains(state_of(plate).ancestry);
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

void DrawOwner::remember_merge(uint64_t plate, const at::Tensor& state, const at::Tensor& merged) {
  const std::lock_guard lock(mutex_);
  if (open_) merges_[plate].emplace_back(state, merged);
}

DrawOwner::Merges DrawOwner::merges_of(uint64_t plate) {
  const std::lock_guard lock(mutex_);
  const auto found = merges_.find(plate);
  return found == merges_.end() ? Merges() : found->second;
}

void DrawOwner::assume_constant(const at::Tensor& zeros) {
  const std::lock_guard lock(mutex_);
  if (open_) assumed_constant_.push_back(zeros);
  eventful_ = true;
}

std::vector<at::Tensor> DrawOwner::take_assumed_constant() {
  if (!eventful_) return {};
  const std::lock_guard lock(mutex_);
  return std::exchange(assumed_constant_, {});
}

void DrawOwner::check_size(const PlateSet& plates, std::string_view operation) const {
  ALEATOR_REQUIRE(plates.count() <= static_cast<double>(max_elements_), operation,
                  ": the result would have ", plates.count(), " samples, over the plates [", plates,
                  "], past the limit of ", max_elements_, "; ", way_to_shrink(plates));
}

void DrawOwner::close() {
  forget_results();
  decltype(listeners_) freed_unlocked;
  decltype(merges_) merges;
  const std::vector<at::Tensor> zeros = take_assumed_constant();
  const std::lock_guard lock(mutex_);
  open_ = false;
  finished_ = true;
  read_ = {};
  events_ = {};
  listeners_.swap(freed_unlocked);
  merges_.swap(merges);
}

}  // namespace aleator::internal
