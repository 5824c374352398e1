// The names of a graph's draws, evidence or costs, for a line of text.
#pragma once

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>
#include <vector>

#include "aleator/dispatch/internal/text.h"

namespace aleator::internal {

// Each name once: "z x 3, y".
template <class Entry>
std::string summary_of(const std::vector<Entry>& records) {
  constexpr size_t kMost = 10;
  std::map<std::string_view, int64_t> counts;
  std::vector<std::string> names;
  for (const Entry& record : records) {
    if (counts[record.name]++ == 0) names.push_back(record.name);
  }
  names.resize(std::min(names.size(), kMost));
  for (std::string& name : names) {
    const int64_t count = counts[name];
    name = count == 1 ? printable(name) : absl::StrCat(printable(name), " x ", count);
  }
  return absl::StrJoin(names, ", ") + (counts.size() > kMost ? ", ..." : "");
}

}  // namespace aleator::internal
