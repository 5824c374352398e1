#include "aleator/stochastic/internal/record/owner.h"

#include <ATen/core/grad_mode.h>
#include <absl/strings/str_join.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/wrapper/tracked/interface/link.h"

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

DrawOwner::Use::Use(DrawOwner& owner, std::string_view operation, bool at_work)
    : owner_(&owner), is_outermost_(!owner.is_used_here()) {
  std::thread::id nobody;
  TORCH_CHECK(
      !is_outermost_ || owner.user_.compare_exchange_strong(nobody, std::this_thread::get_id()),
      operation, ": another thread is using this graph; give each thread a graph of its own, ",
      "or take turns under a lock");
  was_at_work_ = std::exchange(owner.at_work_, at_work);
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
  // What a cost owes to a branch is no continuous function of the value.
  seen.continuity().varies = seen.continuity().has_ties = false;
  const std::lock_guard lock(mutex_);
  if (!ended_) events_.read.add(seen);
  eventful_ = true;
}

void DrawOwner::on_export(const SourceSet& sources) {
  if (closed_ || is_at_work_here()) return;
  const std::lock_guard lock(mutex_);
  if (!ended_) events_.exported = unite(events_.exported, without_tags(sources));
  eventful_ = true;
}

void DrawOwner::on_failure(const Dependence& dependence) {
  if (is_at_work_here()) return;
  const std::lock_guard lock(mutex_);
  if (!ended_) events_.failed = unite(events_.failed, without_tags(dependence.sources()));
  eventful_ = true;
}

void DrawOwner::on_any_sample(const Dependence& dependence, bool answer) {
  const SourceSet& draws = without_tags(dependence.sources());
  std::unique_lock lock(mutex_);
  if (ended_) return;
  if (!answer) {
    events_.ruled_out.add(Dependence(draws));
    events_.ruled_out.add_jumps(dependence.jumps());
  }
  const SourceSet before = std::exchange(loop_, answer ? draws : SourceSet());
  const std::optional<std::string> unmasked = std::exchange(unmasked_, std::nullopt);
  eventful_ = true;
  lock.unlock();
  // A condition that has forgotten some of the last one's draws is another loop's.
  if (unmasked && !subtract(before, draws)) report({&kUnmaskedLoop, "any_sample", {*unmasked}});
}

void DrawOwner::note_in_loop(const std::string& name, const SourceSet& mask) {
  if (!eventful_) return;
  const std::lock_guard lock(mutex_);
  if (!unmasked_ && subtract(loop_, mask)) unmasked_ = name;
}

void DrawOwner::note_rescored(const PlateSet& plates) {
  ++rescored_;
  const std::lock_guard lock(mutex_);
  for (const Plate& plate : plates) {
    const auto found = bounds_.find(plate.id());
    if (found == bounds_.end()) continue;
    for (Bounds::InCost& cost : found->second.in_costs) cost.has_scores = true;
  }
}

void DrawOwner::adopt(const Plate& plate) {
  const std::lock_guard lock(mutex_);
  adopted_.insert(plate.id());
  eventful_ = true;
}

bool DrawOwner::owns(const Plate& plate) {
  if (is_of_samples(plate)) return state_of(plate).owner.lock().get() == this;
  if (!eventful_) return false;
  const std::lock_guard lock(mutex_);
  return adopted_.contains(plate.id());
}

void DrawOwner::note_resampled(const Plate& particles) {
  std::optional<Plate> freed_unlocked = particles;
  const std::lock_guard lock(mutex_);
  resampled_.swap(freed_unlocked);
  eventful_ = true;
}

Plate DrawOwner::present(const Plate& plate) {
  // A checkpoint's second run comes after later resamplings, and must draw as its first did.
  if (!eventful_ || may_be_recomputed() || checkpoints_.in_function() || checkpoints_.in_backward())
    return plate;
  const std::lock_guard lock(mutex_);
  return resampled_ && state_of(*resampled_).ancestry == state_of(plate).ancestry ? *resampled_
                                                                                  : plate;
}

void DrawOwner::report(const Diagnostic& diagnostic) {
  say(diagnostic.message->code + absl::StrJoin(diagnostic.arguments, "\n"), diagnostic.text(),
      /*is_advice=*/false);
}

void DrawOwner::say(const std::string& cause, const std::string& message, bool is_advice) {
  TORCH_CHECK(!strict_.value_or(!is_advice), message);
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

void DrawOwner::on_logsumexp(const at::Tensor& t, const Plate& plate) {
  const Bounds known = bounds_over(plate);
  const bool is_first = state_of(plate).role == Role::kBound && !known.first.defined() &&
                        !known.branched && !any_mixed_along(dependence_of(t).sources(), plate);
  const at::Tensor first =
      is_first ? make_tracked(physical_of(t).detach().clone(), plates_of(t), {}) : at::Tensor();
  const bool differentiated = t.requires_grad() && at::GradMode::is_enabled();
  const std::lock_guard lock(mutex_);
  if (ended_) return;
  Bounds& bounds = bounds_[plate.id()];
  bounds.differentiated |= differentiated;
  if (!bounds.first.defined()) bounds.first = first;
}

void DrawOwner::add_bound(const Plate& plate, Bounds::InCost cost) {
  const std::lock_guard lock(mutex_);
  bounds_[plate.id()].in_costs.push_back(std::move(cost));
}

Bounds DrawOwner::bounds_over(const Plate& plate) {
  const std::lock_guard lock(mutex_);
  const auto found = bounds_.find(plate.id());
  Bounds bounds = found == bounds_.end() ? Bounds() : found->second;
  bounds.branched = any_mixed_along(events_.read.sources(), plate);
  return bounds;
}

void DrawOwner::assume_constant(const at::Tensor& zeros) {
  const std::lock_guard lock(mutex_);
  if (!ended_) assumed_constant_.push_back(zeros);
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

void DrawOwner::end() {
  forget_results();
  checkpoints_.forget();
  decltype(bounds_) freed_unlocked;
  const std::vector<at::Tensor> zeros = take_assumed_constant();
  Events last;
  std::optional<Plate> particles;
  const std::lock_guard lock(mutex_);
  ended_ = closed_ = true;
  std::swap(events_, last);
  resampled_.swap(particles);
  loop_.reset();
  bounds_.swap(freed_unlocked);
}

}  // namespace aleator::internal
