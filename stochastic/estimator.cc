#include "aleator/stochastic/estimator.h"

#include <absl/container/flat_hash_map.h>
#include <c10/util/Type.h>

#include <typeindex>

namespace aleator {

std::string Estimator::name() const {
  // Every draw asks, and demangling is slow.
  thread_local absl::flat_hash_map<std::type_index, std::string> names;
  std::string& name = names[typeid(*this)];
  if (name.empty()) {
    name = c10::demangle(typeid(*this).name());
    name.erase(0, name.rfind(':', name.find('<')) + 1);
  }
  return name;
}

}  // namespace aleator
