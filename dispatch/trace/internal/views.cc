#include "aleator/dispatch/trace/internal/views.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <sstream>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/text.h"

namespace aleator::internal {
namespace {

using Path = std::vector<const ScopeNode*>;

// Outermost first.
Path path_of(const TracedCall& call) {
  Path path;
  for (const ScopeNode* node = call.scope_node(); node != nullptr; node = node->outer.get()) {
    path.insert(path.begin(), node);
  }
  return path;
}

size_t shared_depth(const Path& a, const Path& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::string title_of(const TracedCall& call) {
  if (call.style() == nullptr) return std::string(call.name);
  return c10::str(call.style()->category, " ", call.arguments().at(0).value.toStringView());
}

double microseconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

// In three decimals exactly, so that spans which nest still do after rounding.
std::string chrome_span(std::string_view name, std::string_view category, int32_t thread,
                        std::chrono::nanoseconds start, std::chrono::nanoseconds duration,
                        std::string_view arguments) {
  return absl::StrFormat(
      R"({"name":%s,"cat":"%s","ph":"X","pid":1,"tid":%d,"ts":%.3f,"dur":%.3f,"args":{%s}})",
      json_string(name), category, thread + 1, microseconds(start), microseconds(duration),
      arguments);
}

std::string_view category_of(const TracedCall& call) {
  if (call.style() != nullptr) return call.style()->category;
  if (call.kind == CallKind::kFunction) return "function";
  return call.in_backward ? "backward" : "operator";
}

std::string_view dot_style(const TracedCall& call) {
  if (call.failed) return R"(, color="#c0392b", penwidth=2)";
  if (call.style() != nullptr) return call.style()->dot_attributes;
  return call.in_backward ? R"(, style=filled, fillcolor="#eeeeee")" : "";
}

// The clusters are left open: the next call may be in them too.
void enter_clusters(std::string& dot, Path& open, Path path, int64_t& clusters) {
  const size_t shared = shared_depth(open, path);
  for (size_t i = shared; i < open.size(); ++i) dot += "  }\n";
  for (size_t i = shared; i < path.size(); ++i) {
    absl::StrAppend(&dot, "  subgraph cluster_", clusters++,
                    " {\n  label=", dot_label({path[i]->name}),
                    "; labeljust=l; style=rounded; color=\"#888888\";\n");
  }
  open = std::move(path);
}

}  // namespace

std::string listing(const TracedCalls& calls) {
  std::ostringstream out;
  absl::flat_hash_set<int64_t> introduced;
  Path open;
  int32_t thread = 0;
  for (const TracedCall& call : calls) {
    if (call.thread != std::exchange(thread, call.thread)) {
      out << "[thread " << thread << "]\n";
      open.clear();
    }
    Path path = path_of(call);
    for (size_t i = shared_depth(open, path); i < path.size(); ++i) {
      out << std::string(2 * i, ' ') << printable(path[i]->name) << ":\n";
    }
    open = std::move(path);
    const std::string indent(2 * open.size(), ' ');
    for (const TracedTensor& input : call.inputs()) {
      if (introduced.insert(input.id).second) out << indent << "given " << input << "\n";
    }
    for (const TracedTensor& output : call.outputs()) introduced.insert(output.id);
    out << indent << call << (call.module.empty() ? "" : "  # ") << printable(call.module) << "\n";
  }
  return out.str();
}

std::string chrome_json(const TracedCalls& calls) {
  // A scope is shown from its first recorded call to its last.
  struct Span {
    const ScopeNode* scope;
    int32_t thread;
    std::chrono::nanoseconds start;
    std::chrono::nanoseconds end;
  };
  std::vector<Span> spans;
  absl::flat_hash_map<const ScopeNode*, size_t> span_of;
  for (const TracedCall& call : calls) {
    for (const ScopeNode* scope : path_of(call)) {
      const auto [place, is_new] = span_of.try_emplace(scope, spans.size());
      if (is_new) spans.push_back({scope, call.thread, call.start, call.start});
      Span& span = spans[place->second];
      span.start = std::min(span.start, call.start);
      span.end = std::max(span.end, call.start + call.duration);
    }
  }
  std::string json = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
  const char* separator = "\n";
  for (const Span& span : spans) {
    absl::StrAppend(
        &json, std::exchange(separator, ",\n"),
        chrome_span(span.scope->name, "scope", span.thread, span.start, span.end - span.start, ""));
  }
  for (const TracedCall& call : calls) {
    const std::string arguments =
        absl::StrCat("\"index\":", call.index, ",\"call\":", json_string(c10::str(call)));
    absl::StrAppend(&json, std::exchange(separator, ",\n"),
                    chrome_span(title_of(call), category_of(call), call.thread, call.start,
                                call.duration, arguments));
  }
  return json + "\n]}\n";
}

std::string calls_dot(const TracedCalls& calls) {
  // Graphviz draws a line for each output, and a call such as `unbind` can have thousands.
  constexpr size_t kMostLines = 6;
  std::string dot =
      "digraph calls {\n  graph [fontname=Helvetica, fontsize=11];\n"
      "  node [shape=box, fontname=Helvetica, fontsize=10];\n";
  // After the nodes, because an edge inside a cluster would pull both its ends in.
  std::string edges;
  absl::flat_hash_map<int64_t, std::string> makers;
  absl::flat_hash_set<int64_t> shown;
  Path open;
  int64_t clusters = 0;
  for (const TracedCall& call : calls) {
    enter_clusters(dot, open, path_of(call), clusters);
    const std::string node = absl::StrCat("c", call.index);
    absl::flat_hash_set<std::string> linked;
    const auto link = [&](const std::string& from, const char* style) {
      if (linked.insert(from).second)
        absl::StrAppend(&edges, "  ", from, " -> ", node, style, ";\n");
    };
    for (const TracedTensor& input : call.inputs()) {
      const auto [maker, is_given] = makers.try_emplace(input.id, absl::StrCat("t", input.id));
      if (is_given) {
        absl::StrAppend(&dot, "  ", maker->second,
                        " [shape=plaintext, label=", dot_label({c10::str(input)}), "];\n");
      }
      link(maker->second, "");
      if (input.writer && shown.contains(*input.writer)) {
        link(absl::StrCat("c", *input.writer), " [style=dashed]");
      }
    }
    std::vector<std::string> lines = {title_of(call)};
    for (const TracedTensor& output : call.outputs()) {
      makers.try_emplace(output.id, node);
      if (lines.size() <= kMostLines)
        lines.push_back(lines.size() < kMostLines ? c10::str(output) : "...");
    }
    absl::StrAppend(&dot, "  ", node, " [label=", dot_label(lines), std::string(dot_style(call)),
                    "];\n");
    shown.insert(call.index);
  }
  enter_clusters(dot, open, {}, clusters);
  return absl::StrCat(dot, edges, "}\n");
}

}  // namespace aleator::internal
