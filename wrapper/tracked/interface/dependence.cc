#include "aleator/wrapper/tracked/interface/dependence.h"

#include <set>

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

void Dependence::report_logsumexp(const at::Tensor& t, const Plate& plate) const {
  for_each_owner(sources_, [&](const Source& source) { owner_of(source).on_logsumexp(t, plate); });
}

void Dependence::check_size(const PlateSet& plates, std::string_view operation) const {
  for_each_owner(sources_,
                 [&](const Source& source) { owner_of(source).check_size(plates, operation); });
}

const SourceSet& lost_derivative() {
  static const auto* const source = new SourceSet(make_source("a sampler"));
  return *source;
}

bool has_closed_owner(const Dependence& dependence) {
  bool closed = false;
  for_each_owner(dependence.sources(),
                 [&](const Source& source) { closed |= owner_of(source).is_closed(); });
  return closed;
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
