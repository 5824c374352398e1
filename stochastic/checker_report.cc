// A checker's report as text.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "aleator/dispatch/trace/internal/text.h"
#include "aleator/stochastic/checker_types.h"

namespace aleator {
namespace {

std::string conclusion(const CheckReport& report) {
  std::string text;
  if (!report.left_out.empty()) {
    const auto name = [](std::string* out, const auto& entry) { out->append(entry.first); };
    text += "left out: " + absl::StrJoin(report.left_out, ", ", name) + "\n";
  }
  text += "reference: " + internal::printable(report.reference_method) + "\n";
  if (!report.best) return text;
  const EstimatorCheck& best = *report.best;
  text += "best: " + internal::printable(best.name);
  if (best.samples > 1) text += absl::StrFormat(", %d samples", best.samples);
  if (best.particles > 1) text += absl::StrFormat(", %d particles", best.particles);
  return text + absl::StrFormat(
                    ", with the least squared error of a gradient that may take %g s: %.3g from "
                    "bias and %.3g from variance\n",
                    report.budget, best.squared_bias, best.squared_error - best.squared_bias);
}

}  // namespace

std::string CheckReport::table() const {
  std::vector<std::vector<std::string>> rows = {
      {"estimator", "finding", directions.defined() ? "direction" : "element", "reference", "mean",
       "std. error", "z", "variance", "us/step", "variance x us", "bias^2", "squared error"}};
  const auto figure = [](double number) { return absl::StrFormat("%.4g", number); };
  std::string errors;
  for (const EstimatorCheck& check : checks) {
    const std::string name = internal::printable(check.name);
    rows.push_back(
        {name + (check.biased_by_design ? " (biased by design)" : ""), c10::str(check.finding)});
    std::vector<std::string>& row = rows.back();
    if (check.finding == Finding::kRefused) {
      row.resize(rows[0].size());
      errors += name + ": " + internal::printable(check.error) + "\n";
      continue;
    }
    if (!check.note.empty()) errors += name + ": " + internal::printable(check.note) + "\n";
    const auto worst = check.z.abs().argmax().item<int64_t>();
    const auto at_worst = [&](const at::Tensor& t) { return t[worst].item<double>(); };
    row.insert(row.end(), {std::to_string(worst), figure(at_worst(check.reference)),
                           figure(at_worst(check.mean)), figure(at_worst(check.standard_error)),
                           absl::StrFormat("%.1f", at_worst(check.z)), figure(check.variance),
                           absl::StrFormat("%.0f", check.seconds * 1e6),
                           figure(check.variance_times_seconds * 1e6), figure(check.squared_bias),
                           figure(check.squared_error)});
  }
  return internal::format_table(rows, 2) + errors + conclusion(*this);
}

std::ostream& operator<<(std::ostream& out, Finding finding) {
  constexpr std::array kWords = {"unbiased", "biased", "inconclusive", "refused"};
  return out << kWords.at(static_cast<size_t>(finding));
}

std::ostream& operator<<(std::ostream& out, const CheckReport& report) {
  return out << report.table();
}

}  // namespace aleator
