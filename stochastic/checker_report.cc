// A checker's report as text, and as HTML.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "aleator/dispatch/internal/text.h"
#include "aleator/stochastic/checker_types.h"
#include "aleator/stochastic/internal/checker/report_html.h"

namespace aleator {
namespace {

std::string conclusion(const CheckReport& report) {
  std::string text;
  if (!report.left_out.empty()) {
    const auto name = [](std::string* out, const auto& entry) { out->append(entry.first); };
    text += "left out: " + absl::StrJoin(report.left_out, ", ", name) + "\n";
  }
  // An estimator whose samples a cost reduces has an objective, and so a reference, of its own.
  std::map<std::string, std::vector<std::string>> judged_by;
  for (const EstimatorCheck& check : report.checks) {
    if (check.finding != Finding::kRefused)
      judged_by[check.reference_method].push_back(internal::printable(check.name));
  }
  if (judged_by.empty()) judged_by[report.reference_method];
  for (const auto& [method, names] : judged_by) {
    text += (judged_by.size() == 1 ? "reference: "
                                   : "reference of " + absl::StrJoin(names, ", ") + ": ") +
            internal::printable(method) + "\n";
  }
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

struct ReportText {
  std::vector<std::vector<std::string>> rows;
  // The lines beneath the table.
  std::string notes;
};

ReportText text_of(const CheckReport& report) {
  std::vector<std::vector<std::string>> rows = {
      {"estimator", "finding", report.directions.defined() ? "direction" : "element", "reference",
       "mean", "std. error", "z", "particles", "variance", "us/step", "variance x us", "bias^2",
       "squared error"}};
  const auto figure = [](double number) { return absl::StrFormat("%.4g", number); };
  std::string errors;
  for (const EstimatorCheck& check : report.checks) {
    const std::string name = internal::printable(check.name);
    const bool is_slight = check.biased_by_design && check.finding == Finding::kUnbiased;
    rows.push_back({name + (check.biased_by_design ? " (biased by design)" : ""),
                    is_slight ? "within tolerance" : c10::str(check.finding)});
    std::vector<std::string>& row = rows.back();
    if (check.finding == Finding::kRefused) {
      row.resize(rows[0].size());
      errors += name + ": " + internal::printable(check.error) + "\n";
      continue;
    }
    if (!check.note.empty()) errors += name + ": " + internal::printable(check.note) + "\n";
    const auto worst = check.z.abs().argmax().item<int64_t>();
    const auto at_worst = [&](const at::Tensor& t) { return t[worst].item<double>(); };
    row.insert(
        row.end(),
        {std::to_string(worst), figure(at_worst(check.reference)), figure(at_worst(check.mean)),
         figure(at_worst(check.standard_error)), absl::StrFormat("%.1f", at_worst(check.z)),
         std::to_string(check.particles), figure(check.variance),
         absl::StrFormat("%.0f", check.seconds * 1e6), figure(check.variance_times_seconds * 1e6),
         figure(check.squared_bias), figure(check.squared_error)});
  }
  return {std::move(rows), errors + conclusion(report)};
}

}  // namespace

std::string CheckReport::table() const {
  const ReportText text = text_of(*this);
  return internal::format_table(text.rows, 2) + text.notes;
}

std::string internal::html_of(const CheckReport& report) {
  const ReportText text = text_of(report);
  std::string html = html_table(text.rows, 2);
  const std::vector<std::string> lines = absl::StrSplit(text.notes, '\n', absl::SkipEmpty());
  for (const std::string& line : lines) html += "<p>" + html_text(line) + "</p>\n";
  return html;
}

std::ostream& operator<<(std::ostream& out, Finding finding) {
  constexpr std::array kWords = {"unbiased", "biased", "inconclusive", "refused"};
  return out << kWords.at(static_cast<size_t>(finding));
}

std::ostream& operator<<(std::ostream& out, const CheckReport& report) {
  return out << report.table();
}

}  // namespace aleator
