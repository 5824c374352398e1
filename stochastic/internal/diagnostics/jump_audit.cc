#include "aleator/stochastic/internal/diagnostics/jump_audit.h"

#include <torch/csrc/autograd/function.h>

#include <deque>

#include "aleator/stochastic/internal/record/defaults.h"

namespace aleator::internal {

// The ways that pass no draw come first, since a parameter on one of those is the plainest cause.
std::optional<Diagnostic> JumpAudit::follow(const Record& record, const Jump& jump,
                                            Plan& plan) const {
  if (jump.has_tangent) {
    return Diagnostic{&kJumpAfterDraw,
                      "",
                      {jump.label, "a draw", "A forward-mode derivative",
                       "draw with ScoreFunction, from a distribution that has the parameter"}};
  }
  // Each with the first draw on the way that cannot be scored, or null.
  std::deque<std::pair<NodePtr, const DrawRecord*>> pending;
  for (const NodePtr& node : jump.operands) pending.emplace_back(node, nullptr);
  while (!pending.empty()) {
    auto [node, passed] = std::move(pending.front());
    pending.pop_front();
    if (!node || settled_.contains(node) || !plan.visited.insert(node).second) continue;
    if (node->num_outputs() == 0) {
      if (passed == nullptr) return Diagnostic{&kJump, "", {jump.label}};
      return Diagnostic{&kJumpAfterDraw,
                        "",
                        {jump.label, passed->name, passed->estimator, why_not_scored(*passed)}};
    }
    if (const auto found = draws_.find(node); found != draws_.end()) {
      const DrawRecord& draw = record.draws[found->second];
      if (why_not_scored(draw) == nullptr) {
        plan.scored.try_emplace(found->second, jump.label);
        continue;
      }
      if (passed == nullptr) passed = &draw;
    }
    for (const torch::autograd::Edge& edge : node->next_edges()) {
      passed == nullptr ? (void)pending.emplace_front(edge.function, passed)
                        : (void)pending.emplace_back(edge.function, passed);
    }
  }
  return std::nullopt;
}

void JumpAudit::check(GraphState& graph, const CostRecord& cost, bool lost_a_path) {
  if (!cost.dependence.jumps()) return;
  for (; draws_read_ < graph.draws.size(); ++draws_read_) {
    const DrawRecord& draw = graph.draws[draws_read_];
    if (draw.undecided) {
      for (const NodePtr& gate : draw.undecided->gates) draws_[gate] = draws_read_;
    } else if (draw.node && !draw.found.by_scope) {
      draws_[draw.node] = draws_read_;
    }
  }
  std::vector<SourceSet> due;
  for_each_source(
      cost.dependence.jumps(),
      [&](const Source& source) {
        const auto& jump = static_cast<const Jump&>(source);
        (jump.is_read ? reads_ : due).push_back(SourceSet::reclaim_copy(const_cast<Jump*>(&jump)));
      },
      &seen_);
  if (lost_a_path) std::ranges::move(std::exchange(reads_, {}), std::back_inserter(due));

  Plan plan;
  for (const SourceSet& jump : due) {
    std::optional<Diagnostic> fault = follow(graph, static_cast<const Jump&>(*jump), plan);
    if (!fault) continue;
    fault->where = call_named(cost.operation, cost.name);
    // If the report throws, another cost on the same jumps must be refused too.
    std::unordered_set<SourceSet> seen = std::exchange(seen_, {});
    graph.owner->report(*fault);
    seen_ = std::move(seen);
  }
  for (const auto& [index, jump] : plan.scored) score_after_all(graph, index, jump);
  settled_.merge(plan.visited);
}

}  // namespace aleator::internal
