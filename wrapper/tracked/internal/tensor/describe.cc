// A tracked tensor's plates and tags, for traces.
#include <absl/strings/str_cat.h>

#include <array>

#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

class TrackedDescription final : public Description {
 public:
  // A Plate would keep its weights alive.
  explicit TrackedDescription(const Tracked& tracked) : sources_(tracked.dependence().sources()) {
    plates_.reserve(tracked.plates().size());
    for (const Plate& plate : tracked.plates()) {
      plates_.push_back({plate.id(), plate.size(), plate.name()});
    }
  }

  bool describes(const Tracked& tracked) const {
    return sources_ == tracked.dependence().sources() &&
           std::ranges::equal(plates_, tracked.plates(), {}, &PlateNote::id, &Plate::id);
  }

  std::vector<Property> properties() const override {
    Property plates{"plates"};
    for (const PlateNote& plate : plates_) {
      plates.values.push_back(absl::StrCat(plate.name, " (", plate.size, ")"));
    }
    return {std::move(plates), {"tags", labels_of(sources_)}};
  }

  std::string describe_sample(at::IntArrayRef index) const override {
    std::string text;
    for (size_t i = 0; i < std::min(plates_.size(), index.size()); ++i)
      absl::StrAppend(&text, i == 0 ? " at " : ", ", plates_[i].name, "[", index[i], "]");
    constexpr size_t kMostNames = 4;
    const std::vector<std::string> names = labels_of(without_tags(sources_));
    for (size_t i = 0; i < std::min(kMostNames, names.size()); ++i)
      absl::StrAppend(&text, i == 0 ? ", which depends on '" : ", '", names[i], "'");
    return text;
  }

 private:
  struct PlateNote {
    uint64_t id;
    int64_t size;
    std::string name;
  };
  std::vector<PlateNote> plates_;
  SourceSet sources_;
};

}  // namespace

c10::intrusive_ptr<Description> Tracked::describe() const {
  // Neighbouring calls mostly have the same plates and tags.
  thread_local std::array<c10::intrusive_ptr<TrackedDescription>, 8> recent;
  auto found = std::ranges::find_if(recent, [&](const auto& description) {
    return description && description->describes(*this);
  });
  if (found == recent.end()) *--found = c10::make_intrusive<TrackedDescription>(*this);
  std::rotate(recent.begin(), found, found + 1);
  return recent.front();
}

}  // namespace aleator::internal
