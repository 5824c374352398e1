// Frees long chains of objects without overflowing the stack.
#pragma once

#include <memory>
#include <vector>

namespace aleator::internal {

// Drops the reference. If a destructor that this runs calls it too, that link waits its turn.
inline void release_iteratively(std::shared_ptr<const void> link) {
  constinit thread_local std::vector<std::shared_ptr<const void>>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(std::move(link));
  std::vector<std::shared_ptr<const void>> links;
  waiting = &links;
  for (link.reset(); !links.empty(); link.reset()) {
    link = std::move(links.back());
    links.pop_back();
  }
  waiting = nullptr;
}

}  // namespace aleator::internal
