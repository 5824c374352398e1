// Finds by which ways the parameters reach the jumps that a cost depends on: Note [Jumps]. Where
// each way passes a draw that can still be scored, it has those draws scored: Note [Defaults].
#pragma once

#include "aleator/stochastic/internal/record/graph_state.h"
#include "aleator/wrapper/tracked/interface/jumps.h"

namespace aleator::internal {

// Over a whole graph, it visits each of autograd's nodes once.
class JumpAudit {
 public:
  // Reports a jump that no score can follow, and has then changed nothing. A value that was read as
  // a number counts as a jump only if the cost has `lost_a_path`, since most are just logged.
  void check(GraphState& graph, const CostRecord& cost, bool lost_a_path);

 private:
  struct Plan {
    absl::flat_hash_set<NodePtr> visited;
    // By the draw's place, the jump for which it is to be scored.
    std::map<size_t, std::string> scored;
  };

  std::optional<Diagnostic> follow(const Record& record, const Jump& jump, Plan& plan) const;

  // By the node that its gradient passes, the place of each draw among the first `draws_read_`.
  absl::flat_hash_map<NodePtr, size_t> draws_;
  size_t draws_read_ = 0;
  std::unordered_set<SourceSet> seen_;
  std::vector<SourceSet> reads_;
  // No parameter reaches these nodes any more.
  absl::flat_hash_set<NodePtr> settled_;
};

}  // namespace aleator::internal
