// What the calls of a trace cost, by operator and by module.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <map>

#include "aleator/dispatch/internal/text.h"
#include "aleator/dispatch/trace/internal/views.h"

namespace aleator::internal {
namespace {

struct CallTotals {
  void add(const TracedCall& call) {
    ++count;
    time += call.duration;
    flops += call.flops;
    bytes += call.bytes;
    peak_bytes = std::max(peak_bytes, call.peak_bytes);
  }

  int64_t count = 0;
  std::chrono::duration<double, std::micro> time{};
  int64_t flops = 0;
  int64_t bytes = 0;
  int64_t peak_bytes = 0;
};
using TotalRows = std::vector<std::pair<std::string, CallTotals>>;

std::string table_of_totals(const std::string& heading, const TotalRows& totals) {
  std::vector<std::vector<std::string>> rows = {
      {heading, "calls", "total us", "mean us", "flops", "bytes", "peak bytes"}};
  for (const auto& [name, total] : totals) {
    rows.push_back({name, absl::StrCat(total.count), absl::StrFormat("%.1f", total.time.count()),
                    absl::StrFormat("%.2f", total.time.count() / static_cast<double>(total.count)),
                    absl::StrCat(total.flops), absl::StrCat(total.bytes),
                    absl::StrCat(total.peak_bytes)});
  }
  return format_table(rows, 1);
}

}  // namespace

std::string cost_tables(const TracedCalls& calls) {
  std::map<std::string, CallTotals> by_operator;
  std::map<std::string, CallTotals> by_module;
  for (const TracedCall& call : calls) {
    const char* suffix = call.in_backward ? " (backward)" : "";
    by_operator[c10::str(call.name, call.overload.empty() ? "" : ".", call.overload, suffix)].add(
        call);
    // A module's row includes the modules within it.
    for (std::string_view module = call.module; !module.empty();) {
      by_module[c10::str(module, suffix)].add(call);
      const size_t dot = module.rfind('.');
      module = module.substr(0, dot == module.npos ? 0 : dot);
    }
  }
  TotalRows operators(by_operator.begin(), by_operator.end());
  std::ranges::stable_sort(operators, std::greater(),
                           [](const auto& row) { return row.second.time; });
  std::string table = table_of_totals("operator", operators);
  if (by_module.empty()) return table;
  return table + "\n" + table_of_totals("module", {by_module.begin(), by_module.end()});
}

}  // namespace aleator::internal
