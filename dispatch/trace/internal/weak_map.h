// A map from tensors or storages that keeps none of them alive.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <c10/util/intrusive_ptr.h>

#include <array>

namespace aleator::internal {

// A weak reference holds on to the address, so a new object is never taken for a dead one. Most
// objects are temporaries, so the newest few wait in an array, and are hashed only if they live on.
template <class Object, class Value>
class WeakMap {
 public:
  bool empty() const { return added_ == 0; }

  // Null if it is absent.
  Value* find(const Object* object) {
    for (Entry& entry : newest_) {
      if (entry.object._unsafe_get_target() == object)
        return object != nullptr ? &entry.value : nullptr;
    }
    const auto found = older_.find(object);
    return found != older_.end() ? &found->second.value : nullptr;
  }

  // The value for `object`, which is `initial` if it is new. Valid until the next call.
  Value& at(Object* object, Value initial) {
    if (Value* known = find(object)) return *known;
    Entry& entry = newest_[added_++ % newest_.size()];
    if (!entry.object.expired()) keep(std::move(entry));
    c10::raw::weak_intrusive_ptr::incref(object);
    entry = {c10::weak_intrusive_ptr<Object>::reclaim(object), std::move(initial)};
    return entry.value;
  }

  // Visits a strong reference to each object that lives.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const auto visit_living = [&](const Entry& entry) {
      if (auto object = entry.object.lock()) visit(std::move(object));
    };
    for (const Entry& entry : newest_) visit_living(entry);
    for (const auto& [object, entry] : older_) visit_living(entry);
  }

 private:
  static constexpr size_t kSlack = 32;

  struct Entry {
    c10::weak_intrusive_ptr<Object> object{c10::intrusive_ptr<Object>()};
    Value value{};
  };

  void keep(Entry&& entry) {
    if (older_.size() >= sweep_at_) {
      absl::erase_if(older_, [](const auto& pair) { return pair.second.object.expired(); });
      sweep_at_ = 2 * older_.size() + kSlack;
      if (older_.capacity() > 8 * sweep_at_) older_.rehash(0);
    }
    const Object* object = entry.object._unsafe_get_target();
    older_.emplace(object, std::move(entry));
  }

  std::array<Entry, 6> newest_;
  size_t added_ = 0;
  absl::flat_hash_map<const Object*, Entry> older_;
  size_t sweep_at_ = kSlack;
};

}  // namespace aleator::internal
