#include "aleator/wrapper/tracked/interface/dependence.h"

#include <set>

namespace aleator::internal {
namespace {

SourceOwner& owner_of(const Source& source) { return static_cast<SourceOwner&>(*source.owner); }

// Its id is the plate's.
struct Mark final : Source {
  explicit Mark(const Plate& reduced)
      : plate(c10::intrusive_ptr<PlateState>::reclaim_copy(
            const_cast<PlateState*>(&state_of(reduced)))) {
    id = reduced.id();
    is_mark = true;
  }

  c10::weak_intrusive_ptr<PlateState> plate;
};

// A value with no owner can last a whole run, and meet a new plate in each step.
SourceSet without_stale_marks(SourceSet sources) {
  for_each_source(SourceSet(sources), [&](const Source& source) {
    if (source.is_mark && static_cast<const Mark&>(source).plate.expired())
      sources = subtract(sources, SourceSet::reclaim_copy(const_cast<Source*>(&source)));
  });
  return sources;
}

}  // namespace

void Paths::add(const Paths& other) {
  if (other.attached) attached = unite(attached, other.attached);
  if (other.cut) cut = unite(cut, other.cut);
  if (other.detached) detached = unite(detached, other.detached);
}

void Dependence::mix(const Plate& plate) {
  mix(state_of(plate).ancestry);
  if ((has_owner() && is_of_samples(plate)) || has_reduced(plate)) return;
  sources_ = unite(has_owner() ? sources_ : without_stale_marks(sources_),
                   c10::make_intrusive<Mark>(plate));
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

void Dependence::report_any_sample(bool answer) const {
  for_each_owner(sources_,
                 [&](const Source& source) { owner_of(source).on_any_sample(*this, answer); });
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
  for_each_source(sources, [&](const Source& source) {
    if (!source.is_mark) labels.insert(source.label);
  });
  return {labels.begin(), labels.end()};
}

}  // namespace aleator::internal
