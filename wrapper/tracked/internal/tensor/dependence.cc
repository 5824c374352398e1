#include "aleator/wrapper/tracked/internal/tensor/dependence.h"

#include <set>

#include "aleator/dispatch/internal/host.h"

namespace aleator::internal {
namespace {

SourceOwner& owner_of(const Source& source) { return static_cast<SourceOwner&>(*source.owner); }

}  // namespace

void Paths::add(const Paths& other) {
  if (other.attached) attached = unite(attached, other.attached);
  if (other.cut) cut = unite(cut, other.cut);
  if (other.detached) detached = unite(detached, other.detached);
}

void Dependence::report_read() const {
  for_each_owner(sources_, [&](const Source& source) { owner_of(source).on_read(*this); });
}

void Dependence::report_export() const {
  for_each_owner(sources_, [&](const Source& source) { owner_of(source).on_export(sources_); });
}

void Dependence::report_failure() const {
  for_each_owner(sources_, [&](const Source& source) { owner_of(source).on_failure(*this); });
}

void Dependence::report_reduction(std::string_view operation, const at::Tensor& t,
                                  const Plate& plate) const {
  for_each_owner(sources_,
                 [&](const Source& source) { owner_of(source).on_reduction(operation, t, plate); });
}

void Dependence::check_size(const PlateSet& plates, std::string_view operation) const {
  for_each_owner(sources_,
                 [&](const Source& source) { owner_of(source).check_size(plates, operation); });
}

std::weak_ptr<SourceOwner>& SourceOwner::newest() {
  thread_local std::weak_ptr<SourceOwner> owner;
  return owner;
}

const SourceSet& lost_derivative() {
  static const auto* const source = new SourceSet(make_source("a sampler"));
  return *source;
}

bool has_finished_owner(const Dependence& dependence) {
  bool finished = false;
  for_each_owner(dependence.sources(),
                 [&](const Source& source) { finished |= owner_of(source).is_finished(); });
  return finished;
}

void warn(const Dependence& dependence, const std::string& message) {
  if (dependence.has_owner()) {
    return owner_of(newest_source(dependence.sources())).warn(message, message);
  }
  const std::shared_ptr<SourceOwner> owner = SourceOwner::newest().lock();
  owner && !owner->is_finished() ? owner->warn(message, message) : emit_warning(message);
}

bool is_mixed(const Source& source, const Plate& plate) {
  return std::ranges::binary_search(source.mixed, state_of(plate).ancestry);
}

bool any_mixed_along(const SourceSet& sources, const Plate& plate) {
  return sources && sources->any_mixed &&
         any_source(sources, [&](const Source& source) { return is_mixed(source, plate); });
}

std::vector<std::string> labels_of(const SourceSet& sources) {
  std::set<std::string> labels;
  for_each_source(sources, [&](const Source& source) { labels.insert(source.label); });
  return {labels.begin(), labels.end()};
}

}  // namespace aleator::internal
