#include "aleator/stochastic/internal/diagnostics/audit.h"

#include <ATen/ops/cat.h>

#include <ranges>

#include "aleator/dispatch/internal/beneath_autograd.h"
#include "aleator/stochastic/distributions/internal/deferred_checks.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/diagnostics/jump_audit.h"
#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"
#include "aleator/stochastic/internal/record/recorder.h"

namespace aleator::internal {
namespace {

std::string adding(const CostRecord& cost) { return call_named(cost.operation, cost.name); }
bool has_gradient(const CostRecord& cost) { return physical_of(cost.value).requires_grad(); }

class Audit {
 public:
  static Audit& of(GraphState& graph) {
    Audit& audit = graph.shared_as<Audit>();
    audit.graph_ = &graph;
    for (; audit.draws_read_ < graph.draws.size(); ++audit.draws_read_) {
      const DrawRecord& draw = graph.draws[audit.draws_read_];
      audit.any_fault_ |= draw.found.fault != nullptr;
      audit.differentiates_credits_ |= draw.made.differentiates_credits;
      audit.scores_a_sampler_ |= draw.given && draw.given->from_sampler;
      for (const Plate& plate : draw.inexact)
        audit.inexact_.try_emplace(state_of(plate).ancestry, audit.draws_read_, is_lanes(plate));
    }
    return audit;
  }

  // Throws where an estimator would be biased.
  void check_estimators(const CostRecord& cost) {
    const Dependence& all = cost.dependence;
    const auto refuse = [&](const Message& message, const DrawRecord& draw) {
      Diagnostic{&message, adding(cost), {draw.name, draw.estimator}}.raise();
    };
    if (!inexact_.empty() && all.sources() && all.sources()->any_mixed) {
      for_each_draw(all.sources(), &kMixedSamples,
                    [&](const DrawRecord& /*draw*/, const Source& source) {
                      for (const uint64_t ancestry : source.mixed) {
                        const auto found = inexact_.find(ancestry);
                        if (found != inexact_.end())
                          refuse(found->second.second ? kMixedLanes : kMixedSamples,
                                 graph_->draws[found->second.first]);
                      }
                    });
    }
    const SourceSet lost = all.paths().lost();
    // A continuous draw loses its path only by a read, which is then a jump. A scope cannot tell
    // noise from a draw for certain, so `check_cost` reports its draws.
    for_each_draw(lost, &kCutPath, [&](const DrawRecord& draw, const Source& /*source*/) {
      if (!draw.varies) refuse(kCutPath, draw);
    });
    if (!cost.made_without_grad) jumps_.check(*graph_, cost, lost != nullptr);
    if (!differentiates_credits_) return;
    for_each_draw(all.paths().detached, &kDetachedCost,
                  [&](const DrawRecord& draw, const Source& /*source*/) {
                    if (draw.made.differentiates_credits) refuse(kDetachedCost, draw);
                  });
  }

  void check_cost(const CostRecord& cost, const Dependence& own,
                  const std::optional<Plate>& centred) {
    const Dependence& all = cost.dependence;
    const SourceSet exported = graph_->owner->events().exported;
    SourceSet doubted = without_tags(all.doubts());
    if (exported || doubted) doubted_ = unite(doubted_, unite(exported, doubted));
    if (cost.made_without_grad) return;
    check_faults(cost);
    if (centred) check_centred(cost, *centred);
    if (own.sources() && own.sources()->any_mixed) check_dropped_scores(cost);
    const auto report_of = [&](const Message& message, const SourceSet& sources, Route route) {
      for_each_draw(sources, &message, [&](const DrawRecord& draw, const Source& /*source*/) {
        if (draw.route == route) report(message, {draw.name}, adding(cost));
      });
    };
    for_each_draw(own.paths().lost(), &kCutNoise,
                  [&](const DrawRecord& draw, const Source& /*source*/) {
                    if (draw.found.by_scope) report(kCutNoise, {draw.name}, adding(cost));
                  });

    // A cost with neither a gradient nor a draw of its own has most likely come from outside,
    // unless a branch explains it.
    if (!has_gradient(cost) && !all.has_owner()) doubted = unite(doubted, exported);
    if (!doubted && !exported) return;
    report_of(kExported, subtract(doubted, all.sources()), Route::kScore);
    if (!has_gradient(cost))
      report_of(kNoPath, own.has_owner() ? doubted : doubted_, Route::kValue);
  }

  void check_gradient(bool is_certain) {
    operation_ = is_certain ? "backward" : "surrogate";
    check_single_steps();
    check_unshared_plates();
    check_evidence(is_certain);
    const bool has_losses = std::ranges::any_of(
        graph_->losses, [](const LossRecord& loss) { return loss.value.requires_grad(); });
    if (!is_certain && !has_losses &&
        std::ranges::all_of(graph_->costs, &CostRecord::made_without_grad))
      return;
    for (const CostRecord& cost : graph_->costs) {
      if (cost.made_without_grad) check_faults(cost);
      if (cost.lost_gradient) report(kCostWithoutGrad, {cost.name}, adding(cost));
    }
    check_doubted();
    check_rescored();
    if (const std::vector<at::Tensor> zeros = graph_->owner->take_assumed_constant();
        !zeros.empty() && has_nonzero_derivative(at::cat(zeros)))
      graph_->note({&kMergedAway});
    for (const auto& [number, noted] : graph_->noted)
      report(*noted.message, noted.arguments, noted.where);
    for_each_draw(graph_->owner->events().failed, nullptr,
                  [&](const DrawRecord& draw, const Source& /*source*/) {
                    if (draw.route != Route::kNone) report(kCaughtError, {draw.name});
                  });
    if (is_certain && !has_losses) check_any_gradient();
    check_given();
    watch_cleared();
  }

 private:
  // With a `check`, it skips the sets that this check has been through, so that a chain of costs
  // takes linear time.
  void for_each_draw(const SourceSet& sources, const Message* check,
                     c10::function_ref<void(const DrawRecord&, const Source&)> visit) {
    if (!sources) return;
    const auto visit_own = [&](const Source& source) {
      if (source.owner == graph_->owner) visit(graph_->draws[source.index], source);
    };
    for_each_source(sources, visit_own, check != nullptr ? &seen_[check] : nullptr);
  }

  void report(const Message& message, std::vector<std::string> arguments,
              const std::string& where = "") const {
    graph_->owner->report({&message, where.empty() ? operation_ : where, std::move(arguments)});
  }

  std::vector<at::Tensor> cost_roots() const {
    std::vector<at::Tensor> roots;
    for (const CostRecord& cost : graph_->costs) roots.push_back(physical_of(cost.value));
    return roots;
  }

  void check_faults(const CostRecord& cost) {
    if (any_fault_) {
      for_each_draw(cost.dependence.sources(), &kDrawnWithoutGrad,
                    [&](const DrawRecord& draw, const Source& /*source*/) {
                      if (draw.found.fault != nullptr)
                        report(*draw.found.fault, {draw.name}, adding(cost));
                    });
    }
    const SourceSet& doubts = cost.dependence.doubts();
    if (!doubts) return;
    const auto tell = [&](const Source& doubt) {
      if (!contains(lost_derivative(), doubt))
        return graph_->owner->complain(doubt.label, /*is_advice=*/true);
      if (!scores_a_sampler_) report(kOutsideSampler, {}, adding(cost));
    };
    for_each_source(subtract(doubts, without_tags(doubts)), tell, &seen_[&kOutsideSampler]);
  }

  void check_centred(const CostRecord& cost, const Plate& plate) {
    for_each_draw(
        cost.dependence.sources(), nullptr, [&](const DrawRecord& draw, const Source& source) {
          if (draw.route == Route::kScore && draw.plates.contains(plate) && is_mixed(source, plate))
            report(kCentredCost, {draw.name}, adding(cost));
        });
  }

  // For a cost that has reduced some plate.
  void check_dropped_scores(const CostRecord& cost) {
    if (!graph_->dropped_scores) return;
    for_each_draw(
        cost.dependence.sources(), nullptr, [&](const DrawRecord& draw, const Source& source) {
          const auto is_bound = [&](const Plate& plate) {
            return is_mixed(source, plate) && graph_->owner->bounds_over(plate).differentiated;
          };
          if (contains(graph_->dropped_scores, source) &&
              std::ranges::any_of(draw.plates, is_bound))
            report(kDroppedScore, {draw.name}, adding(cost));
        });
  }

  // A user who takes the surrogate may yet add the marginal likelihood to it.
  void check_evidence(bool is_certain) {
    const std::vector<Observation>& all = graph_->observations;
    if (graph_->observations_used < all.size())
      report(kUnusedEvidence, {all[graph_->observations_used].name});
    const auto is_in_a_cost = [&](const Observation& seen) {
      return contains(graph_->plain_in_costs, seen.tag->id) ||
             std::ranges::any_of(std::views::reverse(graph_->costs), [&](const CostRecord& cost) {
               return contains(cost.dependence.sources(), seen.tag->id);
             });
    };
    const auto has_route = [&](const Source& source) {
      return graph_->draws[source.index].route != Route::kNone;
    };
    // A marginal likelihood has all the evidence before it.
    for (size_t i = all.size(); is_certain && i-- > graph_->observations_in_posterior;) {
      const Observation& seen = all[i];
      if (i < graph_->observations_differentiated && is_in_a_cost(seen)) break;
      if (seen.made_with_grad && (physical_of(seen.log_weight).requires_grad() ||
                                  any_source(without_tags(seen.dependence.sources()), has_route))) {
        report(kUnusedEvidence, {seen.name});
        break;
      }
    }
    if (!graph_->in_marginal) return;
    for (const DrawRecord& draw : graph_->draws) {
      if (!draw.gave_log_prob || !draw.is_marginalized() ||
          !contains(graph_->in_marginal, draw.sources->id))
        continue;
      const auto has_outcomes = [&](const CostRecord& cost) {
        return plates_of(cost.value).contains(draw.plates[draw.plates.size() - 1]);
      };
      if (std::ranges::any_of(graph_->costs, has_outcomes)) report(kGuideInMarginal, {draw.name});
    }
  }

  // A cost that reached a draw only through its unwrapped value lost that path when it was scored.
  void check_rescored() {
    if (graph_->owner->rescored() == 0) return;
    for (const LossRecord& loss : graph_->losses) {
      for_each_draw(loss.paths, nullptr, [&](const DrawRecord& draw, const Source& /*source*/) {
        TORCH_CHECK(
            draw.scored_for.empty(), "add_loss '", loss.name, "': it has a path through the draw '",
            draw.name,
            "', which is scored instead, because a cost jumps with it; give it to add_cost");
      });
    }
    const SourceSet exported = graph_->owner->events().exported;
    for (const CostRecord& cost : graph_->costs) {
      if (!exported || (cost.dependence.has_owner() && !cost.dependence.doubts())) continue;
      const absl::flat_hash_set<torch::autograd::Node*> nodes =
          nodes_behind(physical_of(cost.value));
      for_each_draw(subtract(exported, cost.dependence.sources()), nullptr,
                    [&](const DrawRecord& draw, const Source& /*source*/) {
                      if (!draw.scored_for.empty() && nodes.contains(draw.node.get()))
                        report(kExported, {draw.name}, adding(cost));
                    });
    }
  }

  // A doubt that no cost raised on its own still counts if the draw gets no gradient from any cost.
  void check_doubted() {
    if (!doubted_) return;
    SourceSet reached;
    SourceSet attached;
    std::set<uint64_t> ancestries;
    std::vector<at::Tensor> roots = cost_roots();
    for (const CostRecord& cost : graph_->costs) {
      reached = unite(reached, cost.dependence.sources());
      attached = unite(attached, cost.dependence.paths().attached);
      for (const Plate& plate : plates_of(cost.value)) {
        if (ancestries.insert(state_of(plate).ancestry).second && is_weighted(plate) &&
            !is_merged(plate))
          roots.push_back(physical_of(plate.weights()));
      }
    }
    for_each_draw(subtract(doubted_, reached), nullptr,
                  [&](const DrawRecord& draw, const Source& /*source*/) {
                    const auto is_kept = [&](const Plate& plate) {
                      return ancestries.contains(state_of(plate).ancestry);
                    };
                    if (draw.route == Route::kScore || (draw.route == Route::kWeights &&
                                                        !std::ranges::all_of(draw.plates, is_kept)))
                      report(kExported, {draw.name});
                  });
    std::optional<absl::flat_hash_set<torch::autograd::Node*>> nodes;
    for_each_draw(subtract(doubted_, attached), nullptr,
                  [&](const DrawRecord& draw, const Source& /*source*/) {
                    if (draw.route != Route::kValue) return;
                    if (!nodes) {
                      for_each_draw(reached, nullptr,
                                    [&](const DrawRecord& other, const Source& /*source*/) {
                                      if (other.log_prob().defined())
                                        roots.push_back(physical_of(other.log_prob()));
                                    });
                      nodes = nodes_behind(roots);
                    }
                    if (!nodes->contains(draw.node.get()))
                      report(draw.found.by_scope ? kCutNoise : kNoPath, {draw.name});
                  });
  }

  void check_any_gradient() const {
    const auto has_route = [](const DrawRecord& draw) { return draw.route != Route::kNone; };
    if (std::ranges::any_of(graph_->draws, has_route) ||
        std::ranges::any_of(graph_->costs, &has_gradient))
      return;
    const auto draw = std::ranges::find_if(graph_->draws, &DrawRecord::made_without_grad);
    if (draw != graph_->draws.end() && draw->found.fault == nullptr)
      report(kNoGradient, {draw->name});
  }

  void check_given() const {
    std::optional<absl::flat_hash_set<torch::autograd::Node*>> nodes;
    for (const DrawRecord& draw : graph_->draws) {
      if (!draw.given || !draw.given->node) continue;
      if (!nodes) nodes = nodes_behind(cost_roots());
      if (nodes->contains(draw.given->node.get())) report(kGivenWithPath, {draw.name});
    }
  }

  // A single step has no later one to look ahead to, so one of its plates was meant to be time.
  void check_single_steps() const {
    for (const DrawRecord& draw : graph_->draws) {
      if (draw.given && draw.rule() != nullptr && draw.rule()->expects_steps &&
          graph_->occurrences[draw.name] == 1 && draw.plates.count() > 1 &&
          std::ranges::none_of(draw.plates, &Plate::ordered))
        report(kSingleStep, {draw.name, draw.rule()->name, c10::str(draw.plates)});
    }
  }

  // A given draw meets a cost in no operator, which would have noticed two plates of one name.
  void check_unshared_plates() const {
    absl::flat_hash_set<uint64_t> given;
    absl::flat_hash_map<std::pair<std::string, int64_t>, const DrawRecord*> by_name_and_size;
    for (const DrawRecord& draw : graph_->draws) {
      if (!draw.given) continue;
      for (const Plate& plate : draw.plates) {
        if (given.insert(plate.id()).second && plate.size() > 1)
          by_name_and_size.try_emplace({plate.name(), plate.size()}, &draw);
      }
    }
    if (given.empty()) return;
    for (const CostRecord& cost : graph_->costs) {
      for (const Plate& plate : cost.own_plates) {
        if (given.contains(plate.id()) || is_of_samples(plate)) continue;
        const auto found = by_name_and_size.find({plate.name(), plate.size()});
        if (found != by_name_and_size.end())
          report(kUnsharedPlate, {cost.name, found->second->name, plate.name()});
      }
    }
  }

  // Whether a NaN that was cleared reaches a gradient shows only in the backward pass.
  void watch_cleared() {
    if (graph_->cleared.empty()) return;
    std::vector<at::Tensor> tensors;
    at::Tensor total;
    for (const auto& [name, t] : graph_->cleared) {
      tensors.push_back(t);
      total = total.defined() ? total.add(t.detach().sum().to(total.device())) : t.detach().sum();
    }
    const std::string name = std::exchange(graph_->cleared, {}).front().first;
    // On a device, this is the one read for them all. A replay would have to repeat it, whereas
    // checks of the gradients can be deferred.
    const bool is_for_replays =
        !total.is_cpu() && BeneathAutograd::handler() != nullptr && !graph_->owner->only_warns();
    if (!is_for_replays && always_in(total, kFinite)) return;
    watch_gradients(tensors, [owner = graph_->owner, name,
                              harmless = total.isfinite()](const at::Tensor& gradient) {
      const Diagnostic fault{&kMaskedNan, "backward", {name}};
      const at::Tensor holds = gradient.isfinite().all().logical_or(harmless.to(gradient.device()));
      const DeferrableCheck check(holds, [&] { return fault.text(); });
      if (!always(holds)) owner->report(fault);
    });
  }

  GraphState* graph_ = nullptr;
  const char* operation_ = "";
  // What follows from the draws that it has read. `inexact_` has, by ancestry, the draw behind each
  // plate whose samples mean something only in their weighted sum, and whether those are lanes.
  size_t draws_read_ = 0;
  bool any_fault_ = false;
  bool differentiates_credits_ = false;
  bool scores_a_sampler_ = false;
  absl::flat_hash_map<uint64_t, std::pair<size_t, bool>> inexact_;
  // The draws that some cost may have used in a way that the graph cannot follow.
  SourceSet doubted_;
  std::map<const Message*, std::unordered_set<SourceSet>> seen_;
  JumpAudit jumps_;
};

}  // namespace

void audit_cost(GraphState& graph, const CostRecord& cost, const Dependence& own,
                const std::optional<Plate>& centred) {
  Audit& audit = Audit::of(graph);
  audit.check_estimators(cost);
  audit.check_cost(cost, own, centred);
}

void audit_record(GraphState& graph, Purpose purpose) {
  graph.check_sound();
  for (const auto& [plate, writes] : std::views::values(graph.weighted)) {
    TORCH_CHECK(write_count(plate.weights()) == writes, "Plate '", plate.name(),
                "': its weights were written to after a cost was added over it; take the gradient "
                "first, or give the plate a clone");
  }
  Audit& audit = Audit::of(graph);
  if (!graph.given.empty()) {
    settle_costs(graph);
    for (const CostRecord& cost : graph.costs) audit.check_estimators(cost);
  }
  if (purpose != Purpose::kValue) audit.check_gradient(purpose == Purpose::kBackward);
}

}  // namespace aleator::internal
