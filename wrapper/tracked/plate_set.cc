#include "aleator/wrapper/tracked/plate_set.h"

#include <ostream>

#include "aleator/dispatch/internal/host.h"
#include "aleator/wrapper/tracked/interface/refusal.h"

namespace aleator::ext {

using namespace internal;

void PlateSet::add(const Plate& plate, std::string_view operation) {
  if (contains(plate)) return;
  for (const Plate& other : plates_) {
    if (state_of(other).ancestry == state_of(plate).ancestry)
      refuse_relatives(plate, other, operation);
    if (state_of(plate).role == Role::kOutcomes || state_of(other).role == Role::kOutcomes ||
        other.name() != plate.name())
      continue;
    ALEATOR_REQUIRE(other.size() == plate.size(), operation, ": two plates are named '",
                    plate.name(), "', of sizes ", other.size(), " and ", plate.size(),
                    "; give them different names, or use one Plate for both values");
    ALEATOR_REQUIRE(
        !state_of(other).anonymous && !state_of(plate).anonymous, operation,
        ": two plates are named '", plate.name(), "', which would pair every index of one ",
        "with every index of the other; to pair like with like, make one Plate and pass it ",
        "to each call of independent(); otherwise give them different names");
    if (!is_of_samples(other) && !is_of_samples(plate) && plate.size() > 1) {
      emit_warning(c10::str(
          operation, ": two Plate objects of data are named '", plate.name(),
          "', and every index of one is paired with every index of the other; pass one "
          "Plate to each call of independent(), or give them different names [namesake-plates]"));
    }
  }
  plates_.insert(std::ranges::upper_bound(plates_, plate.id(), std::less(), &Plate::id), plate);
}

void PlateSet::add_newest(const PlateSet& other, std::string_view operation) {
  if (empty() || *this == other) return add(other, operation);
  for (const Plate& plate : other) {
    const Plate* known = relative(plate);
    if (known != nullptr && known->id() > plate.id()) continue;
    if (known != nullptr) *this = without(*known);
    add(plate, operation);
  }
}

PlateSet PlateSet::with_new(c10::ArrayRef<Plate> plates, std::string_view operation) const {
  PlateSet all = *this;
  for (const Plate& plate : plates) {
    ALEATOR_REQUIRE(!all.contains(plate), operation, ": the plate ", plate,
                    " would be there twice; use another plate for the second dimension");
    all.add(plate, operation);
  }
  return all;
}

c10::DimVector PlateSet::sizes(at::IntArrayRef sample_sizes) const {
  c10::DimVector sizes;
  for (const Plate& plate : plates_) sizes.push_back(plate.size());
  sizes.append(sample_sizes.begin(), sample_sizes.end());
  return sizes;
}

std::ostream& operator<<(std::ostream& out, const PlateSet& plates) {
  for (int64_t i = 0; i < plates.size(); ++i) out << (i > 0 ? ", " : "") << plates[i];
  return out;
}

}  // namespace aleator::ext
