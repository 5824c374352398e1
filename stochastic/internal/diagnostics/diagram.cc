#include "aleator/stochastic/internal/diagnostics/diagram.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>
#include <ranges>

#include "aleator/dispatch/internal/text.h"

namespace aleator::internal {
namespace {

// Records that share a name are numbered.
template <class Entry>
std::vector<std::string> unique_names(const std::vector<Entry>& records) {
  std::map<std::string_view, std::pair<int64_t, int64_t>> counts;
  for (const Entry& record : records) ++counts[record.name].first;
  std::vector<std::string> names;
  for (const Entry& record : records) {
    auto& [total, seen] = counts[record.name];
    names.push_back(total == 1 ? record.name : absl::StrCat(record.name, "[", seen++, "]"));
  }
  return names;
}

// Dependence does not say by which paths, so an arrow that others imply is left out.
std::string arrows_to(const std::string& node, const SourceSet& sources,
                      const std::vector<DrawRecord>& draws) {
  std::string arrows;
  for (SourceSet rest = without_tags(sources); rest;) {
    const Source& newest = newest_source(rest);
    absl::StrAppend(&arrows, "  d", newest.index, " -> ", node, ";\n");
    rest = subtract(rest, draws[newest.index].sources);
  }
  return arrows;
}

// Graphviz's boxes cannot overlap, so they nest oldest outermost, and a plate that lies across
// others gets a box in each. The outcomes of a marginalized draw get none.
struct Box {
  void add(const PlateSet& plates, const std::string& node) {
    Box* box = this;
    for (const Plate& plate : with_contexts(plates)) {
      if (is_conditional(plate)) continue;
      box = &box->inner[plate.id()];
      box->label = c10::str(plate);
    }
    box->nodes += node;
  }

  std::string dot(int64_t& boxes) const {
    std::string text = nodes;
    for (const Box& box : std::views::values(inner)) {
      absl::StrAppend(&text, "  subgraph cluster_", boxes++, " {\n  label=", dot_label({box.label}),
                      "; labelloc=b; labeljust=r; style=rounded; color=\"#888888\";\n");
      absl::StrAppend(&text, box.dot(boxes), "  }\n");
    }
    return text;
  }

  std::string label;
  std::string nodes;
  std::map<uint64_t, Box> inner;
};

}  // namespace

std::string plate_diagram(const std::vector<DrawRecord>& draws,
                          const std::vector<Observation>& observations,
                          const std::vector<CostRecord>& costs) {
  Box outermost;
  std::string arrows;
  const std::vector<std::string> draw_names = unique_names(draws);
  for (size_t i = 0; i < draws.size(); ++i) {
    const std::string node = absl::StrCat("d", i);
    const bool is_eliminated = draws[i].is_marginalized();
    const std::string method =
        is_eliminated ? absl::StrCat(draws[i].estimator, ": ",
                                     draws[i].plates[draws[i].plates.size() - 1].size(),
                                     " outcomes eliminated")
                      : draws[i].estimator;
    const std::string label =
        dot_label({absl::StrCat(draw_names[i], " ~ ", draws[i].distribution), method});
    outermost.add(draws[i].plates, absl::StrCat("  ", node, " [label=", label,
                                                is_eliminated ? ", style=\"filled,dashed\"" : "",
                                                ", fillcolor=\"#d6e9f8\"];\n"));
    arrows += arrows_to(node, draws[i].parents, draws);
  }
  const std::vector<std::string> evidence_names = unique_names(observations);
  std::map<uint64_t, size_t> by_tag;
  for (size_t i = 0; i < observations.size(); ++i) {
    const Observation& seen = observations[i];
    const std::string node = absl::StrCat("o", i);
    const bool is_factor = seen.distribution.empty();
    const std::string label =
        is_factor
            ? dot_label({evidence_names[i], "factor"})
            : dot_label({absl::StrCat(evidence_names[i], " ~ ", seen.distribution), "observed"});
    outermost.add(plates_of(seen.log_weight),
                  absl::StrCat("  ", node, " [label=", label, is_factor ? ", shape=box" : "",
                               ", fillcolor=\"#d0d0d0\"];\n"));
    arrows += arrows_to(node, seen.dependence.sources(), draws);
    by_tag[seen.tag->id] = i;
  }
  const std::vector<std::string> cost_names = unique_names(costs);
  for (size_t i = 0; i < costs.size(); ++i) {
    const std::string node = absl::StrCat("c", i);
    outermost.add(plates_of(costs[i].value),
                  absl::StrCat("  ", node, " [label=", dot_label({cost_names[i]}),
                               ", shape=box, fillcolor=\"#fde3c8\"];\n"));
    const SourceSet& sources = costs[i].dependence.sources();
    SourceSet rest = sources;
    for_each_source(subtract(sources, without_tags(sources)), [&](const Source& tag) {
      const auto seen = by_tag.find(tag.id);
      if (seen == by_tag.end()) return;
      absl::StrAppend(&arrows, "  o", seen->second, " -> ", node, ";\n");
      rest = subtract(rest, observations[seen->second].dependence.sources());
    });
    arrows += arrows_to(node, rest, draws);
  }
  int64_t boxes = 0;
  return absl::StrCat(
      "digraph model {\n  graph [fontname=Helvetica, fontsize=11];\n"
      "  node [style=filled, fontname=Helvetica, fontsize=11];\n",
      outermost.dot(boxes), arrows, "}\n");
}

std::string credit_table(const std::vector<DrawRecord>& draws,
                         const std::vector<CostRecord>& costs) {
  const std::vector<std::string> draw_names = unique_names(draws);
  const std::vector<std::string> cost_names = unique_names(costs);
  std::vector<std::vector<std::string>> rows = {{"cost", "draw", "estimator", "mixed plates"}};
  std::vector<bool> credited(draws.size());
  for (size_t i = 0; i < costs.size(); ++i) {
    const SourceSet& sources = without_tags(costs[i].dependence.sources());
    if (!sources) rows.push_back({cost_names[i], "(none)"});
    for_each_source(sources, [&](const Source& source) {
      const DrawRecord& draw = draws[source.index];
      credited[source.index] = true;
      std::vector<std::string> mixed;
      for (const Plate& plate : draw.plates) {
        if (is_mixed(source, plate)) mixed.push_back(plate.name());
      }
      rows.push_back(
          {cost_names[i], draw_names[source.index], draw.estimator, absl::StrJoin(mixed, ", ")});
    });
  }
  for (size_t i = 0; i < draws.size(); ++i) {
    if (!credited[i]) rows.push_back({"(none)", draw_names[i], draws[i].estimator});
  }
  std::string causes;
  for (size_t i = 0; i < draws.size(); ++i) {
    if (draws[i].scored_for.empty()) continue;
    absl::StrAppend(
        &causes, printable(draw_names[i]),
        " is scored, because a cost depends on a jump: ", printable(draws[i].scored_for), "\n");
  }
  return format_table(rows, rows[0].size()) + causes;
}

}  // namespace aleator::internal
