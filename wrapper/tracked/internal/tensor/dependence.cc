#include "aleator/wrapper/tracked/internal/tensor/dependence.h"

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

void Dependence::report_reduction(std::string_view operation, const at::Tensor& t,
                                  const Plate& plate) const {
  for_each_owner(sources_,
                 [&](const Source& source) { owner_of(source).on_reduction(operation, t, plate); });
}

void Dependence::check_plates(const PlateSet& plates, std::string_view operation) const {
  for_each_owner(sources_,
                 [&](const Source& source) { owner_of(source).check_plates(plates, operation); });
}

bool is_mixed(const Source& source, const Plate& plate) {
  return std::ranges::binary_search(source.mixed, state_of(plate).ancestry);
}

std::vector<std::string> labels_of(const SourceSet& sources) {
  std::set<std::string> labels;
  for_each_source(sources, [&](const Source& source) { labels.insert(source.label); });
  return {labels.begin(), labels.end()};
}

}  // namespace aleator::internal
