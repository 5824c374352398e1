// A map from tensors or storages that keeps none of them alive.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <c10/util/intrusive_ptr.h>

namespace aleator::internal {

// A weak reference holds on to the address, so a new object is never taken for a dead one.
template <class Object, class Value>
class WeakMap {
 public:
  bool empty() const { return entries_.empty(); }

  // Null if it is absent.
  Value* find(const Object* object) {
    const auto found = entries_.find(object);
    return found != entries_.end() ? &found->second.value : nullptr;
  }

  // The value for `object`, which is `initial` if it is new. Valid until the next call.
  Value& at(Object* object, Value initial) {
    if (Value* known = find(object)) return *known;
    if (entries_.size() >= sweep_at_) {
      absl::erase_if(entries_, [](const auto& entry) { return entry.second.object.expired(); });
      sweep_at_ = 2 * entries_.size() + kSlack;
      if (entries_.capacity() > 8 * sweep_at_) entries_.rehash(0);
    }
    auto strong = c10::intrusive_ptr<Object>::reclaim(object);
    Entry entry{c10::weak_intrusive_ptr<Object>(strong), std::move(initial)};
    (void)strong.release();
    return entries_.emplace(object, std::move(entry)).first->second.value;
  }

 private:
  static constexpr size_t kSlack = 32;

  struct Entry {
    c10::weak_intrusive_ptr<Object> object;
    Value value;
  };
  absl::flat_hash_map<const Object*, Entry> entries_;
  size_t sweep_at_ = kSlack;
};

}  // namespace aleator::internal
