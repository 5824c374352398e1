#include "aleator/stochastic/internal/credit/gradient_law.h"

#include <ATen/ops/cat.h>

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/credit/autograd_graph.h"
#include "aleator/wrapper/tracked/internal/tensor/conditional.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

std::string adding(const CostRecord& cost) { return c10::str("add_cost '", cost.name, "'"); }

// Whether its mean over the plate is 0 at every index of the others, though it is not all 0.
bool is_centred(const at::Tensor& cost, const Plate& plate) {
  // Wide enough for the rounding of a cost that was centred in half precision.
  constexpr double kTolerance = 5e-3;
  const at::Tensor values = physical_of(cost).detach();
  const int64_t dim = plates_of(cost).position(plate);
  return always(values.sum(dim).abs().le(values.abs().sum(dim).mul(kTolerance))) &&
         !always(values.eq(0));
}

}  // namespace

void GradientLaw::for_each_draw(const SourceSet& sources,
                                c10::function_ref<void(const DrawRecord&, const Source&)> visit,
                                std::unordered_set<SourceSet>* seen) const {
  for_each_source(
      sources,
      [&](const Source& source) {
        if (source.owner == owner_) visit((*draws_)[source.index], source);
      },
      seen);
}

void GradientLaw::warn(Cause cause, const DrawRecord& draw, const std::string& operation) const {
  const auto reason = [&]() -> std::string_view {
    switch (cause) {
      case Cause::kFault:
        return draw.found.fault;
      case Cause::kNoGrad:
        return "it was drawn under no_grad, and nothing else in the graph has a gradient either; "
               "compute its parameters and draw it with gradients on";
      case Cause::kExported:
        return "its value was unwrapped or printed, and a later cost that may have been computed "
               "from that does not depend on it; run outside code under deterministic() or "
               "stateful(), or bring its result back with depends_on(result, value); log with "
               "average()";
      case Cause::kNoPath:
        return "it needs a differentiable path to the cost, but its value left torch or was used "
               "under no_grad; draw with ScoreFunction, and use deterministic() or stateful() for "
               "outside code";
      case Cause::kCutNoise:
        return "this noise reaches the cost only through a comparison, an integer or rounding, as "
               "in a Gumbel argmax; draw the outcome itself, with bernoulli, multinomial or a "
               "distribution's sample()";
      case Cause::kCaught:
        return "an error that depends on its value was caught, which is a branch that the graph "
               "cannot see; test the value first, with where() or an if";
      case Cause::kCentred:
        return "the cost averages to 0 across that draw's own samples or data, whatever the "
               "parameters; add the cost as it was before it was centred, and leave the baseline "
               "to the estimator";
      case Cause::kDroppedScore:
        return "log_prob with detach_parameters drops a term that has mean 0 in an ELBO, but not "
               "in an importance-weighted bound; draw with DoublyReparameterized, or leave "
               "detach_parameters out";
    }
    return {};
  };
  owner_->warn(c10::str(static_cast<int>(cause), draw.name),
               c10::str(operation, ": the gradient through '", draw.name,
                        "' may be lost or biased: ", reason()));
}

void GradientLaw::note_cleared(const char* role, const std::string& name, const at::Tensor& t) {
  if (!physical_of(t).requires_grad() || on_host_in(t, kFinite)) return;
  cleared_.emplace_back(c10::str(role, " '", name, "'"), physical_of(t));
}

void GradientLaw::note_given(const std::string& name, const at::Tensor& value) {
  const SourceSet& doubts = dependence_of(value).doubts();
  scores_a_sampler_ |= doubts && !subtract(lost_derivative(), doubts);
  if (NodePtr node = physical_of(value).grad_fn())
    given_with_gradient_.emplace_back(name, std::move(node));
}

void GradientLaw::check_given(const std::vector<CostRecord>& costs,
                              const std::string& operation) const {
  std::vector<at::Tensor> roots;
  roots.reserve(costs.size());
  for (const CostRecord& cost : costs) roots.push_back(physical_of(cost.value));
  const auto nodes = nodes_behind(roots);
  for (const auto& [name, node] : given_with_gradient_) {
    if (!nodes.contains(node.get())) continue;
    owner_->warn("given " + name, c10::str(operation, ": the gradient through '", name,
                                           "' may be counted twice: it is scored, and ",
                                           "a cost also has a gradient through its value; compute "
                                           "costs from what score() returns"));
  }
}

void GradientLaw::watch_cleared() {
  std::vector<at::Tensor> tensors;
  at::Tensor total;
  for (const auto& [name, t] : cleared_) {
    tensors.push_back(t);
    total = total.defined() ? total.add(t.detach().sum().to(total.device())) : t.detach().sum();
  }
  const std::string name = std::exchange(cleared_, {}).front().first;
  // On a device, this is the one read for them all.
  if (always_in(total, kFinite)) return;
  watch_gradients(tensors, [owner = owner_, name] {
    owner->warn("weight 0",
                c10::str("backward: a gradient is NaN or infinite, as ", name,
                         " is at an index that is masked or ",
                         "has weight 0: that clears the value, but not autograd's 0 * NaN; ",
                         "replace the bad inputs with where() before computing with them"));
  });
}

void GradientLaw::check_faults(const CostRecord& cost) {
  if (any_fault_) {
    const auto check = [&](const DrawRecord& draw, const Source& /*source*/) {
      if (draw.found.fault != nullptr) warn(Cause::kFault, draw, adding(cost));
    };
    for_each_draw(cost.dependence.sources(), check, &checked_faults_);
  }
  const SourceSet& doubts = cost.dependence.doubts();
  if (doubts && !scores_a_sampler_ && !subtract(lost_derivative(), doubts)) {
    owner_->warn(
        "sampler",
        c10::str(adding(cost), ": the gradient may be biased: the cost depends on a value from ",
                 "one of torch's samplers or a distribution's sample(), whose parameters need a ",
                 "gradient; draw it with graph.sample or inside the graph's scope, give it to "
                 "graph.score first, or detach() ",
                 "the parameters to treat it as data"));
  }
}

void GradientLaw::check_centred(const CostRecord& cost) const {
  for (const Plate& plate : plates_of(cost.value)) {
    if (is_weighted(plate) || !is_centred(cost.value, plate)) continue;
    for_each_draw(cost.dependence.sources(), [&](const DrawRecord& draw, const Source& source) {
      if (draw.route == Route::kScore && draw.plates.contains(plate) && is_mixed(source, plate)) {
        warn(Cause::kCentred, draw, adding(cost));
      }
    });
  }
}

void GradientLaw::check_dropped_scores(const CostRecord& cost) const {
  for_each_draw(cost.dependence.sources(), [&](const DrawRecord& draw, const Source& source) {
    const auto is_bound = [&](const Plate& plate) {
      return is_mixed(source, plate) && state_of(plate).exponentiated;
    };
    if (contains(dropped_scores_, source) && std::ranges::any_of(draw.plates, is_bound))
      warn(Cause::kDroppedScore, draw, adding(cost));
  });
}

void GradientLaw::check_cost(const CostRecord& cost, const Dependence& own) {
  const Dependence& all = cost.dependence;
  const SourceSet exported = owner_->events().exported;
  SourceSet doubted = without_tags(all.doubts());
  if (exported || doubted) doubted_ = unite(doubted_, unite(exported, doubted));
  if (cost.made_without_grad) return;
  check_faults(cost);
  if (own.sources() && own.sources()->any_mixed) {
    check_centred(cost);
    if (dropped_scores_) check_dropped_scores(cost);
  }
  if (own.paths().cut) {
    const auto check = [&](const DrawRecord& draw, const Source& /*source*/) {
      warn(Cause::kCutNoise, draw, adding(cost));
    };
    for_each_draw(own.paths().lost(), check, &checked_noise_);
  }

  // A cost with neither a gradient nor a draw of its own has most likely come from outside, unless
  // a branch explains it.
  const bool constant = !physical_of(cost.value).requires_grad();
  if (constant && !all.has_owner()) doubted = unite(doubted, exported);
  if (!doubted && !exported) return;
  const auto check_missing = [&](const DrawRecord& draw, const Source& /*source*/) {
    if (draw.route == Route::kScore) warn(Cause::kExported, draw, adding(cost));
  };
  for_each_draw(subtract(doubted, all.sources()), check_missing, &checked_missing_);
  const auto check_path = [&](const DrawRecord& draw, const Source& /*source*/) {
    if (draw.route == Route::kValue) warn(Cause::kNoPath, draw, adding(cost));
  };
  if (constant) for_each_draw(own.has_owner() ? doubted : doubted_, check_path, &checked_pathless_);
}

// A doubt that no cost raised on its own still counts if the draw gets no gradient from any of
// them.
void GradientLaw::check_doubted(const std::vector<CostRecord>& costs,
                                const std::string& operation) const {
  SourceSet reached;
  SourceSet attached;
  std::set<uint64_t> ancestries;
  std::vector<at::Tensor> roots;
  for (const CostRecord& cost : costs) {
    reached = unite(reached, cost.dependence.sources());
    attached = unite(attached, cost.dependence.paths().attached);
    roots.push_back(physical_of(cost.value));
    for (const Plate& plate : plates_of(cost.value)) {
      if (ancestries.insert(state_of(plate).ancestry).second && is_weighted(plate) &&
          !is_merged(plate)) {
        roots.push_back(physical_of(plate.weights()));
      }
    }
  }
  for_each_draw(subtract(doubted_, reached), [&](const DrawRecord& draw, const Source& /*source*/) {
    const auto is_kept = [&](const Plate& plate) {
      return ancestries.contains(state_of(plate).ancestry);
    };
    if (draw.route == Route::kScore ||
        (draw.route == Route::kWeights && !std::ranges::all_of(draw.plates, is_kept))) {
      warn(Cause::kExported, draw, operation);
    }
  });
  std::optional<absl::flat_hash_set<torch::autograd::Node*>> nodes;
  for_each_draw(subtract(doubted_, attached),
                [&](const DrawRecord& draw, const Source& /*source*/) {
                  if (draw.route != Route::kValue) return;
                  if (!nodes) {
                    for_each_draw(reached, [&](const DrawRecord& other, const Source& /*source*/) {
                      if (other.log_prob.defined()) roots.push_back(physical_of(other.log_prob));
                    });
                    nodes = nodes_behind(roots);
                  }
                  if (!nodes->contains(draw.node.get()))
                    warn(draw.found.by_scope ? Cause::kCutNoise : Cause::kNoPath, draw, operation);
                });
}

void GradientLaw::check_graph(const std::vector<CostRecord>& costs, bool certainly) {
  if (!certainly && std::ranges::all_of(costs, &CostRecord::made_without_grad)) return;
  const std::string operation = certainly ? "backward" : "surrogate";
  for (const CostRecord& cost : costs) {
    if (!cost.made_without_grad) continue;
    check_faults(cost);
    if (cost.lost_gradient) {
      owner_->warn("no_grad " + cost.name,
                   c10::str(adding(cost),
                            ": it was called under no_grad or inside a reentrant checkpoint, so "
                            "the cost's own gradient is lost; ",
                            "call it with gradients on, and checkpoint with use_reentrant=False"));
    }
  }
  if (const std::vector<at::Tensor> zeros = owner_->take_assumed_constant();
      !zeros.empty() && has_nonzero_derivative(at::cat(zeros))) {
    defer(operation +
          ": merge left out a state of probability 0, though that probability has a "
          "derivative, which is lost; call merge outside the checkpoint");
  }
  for (const std::string& message : deferred_) owner_->warn(message, message);
  for_each_draw(owner_->events().failed, [&](const DrawRecord& draw, const Source& /*source*/) {
    if (draw.route != Route::kNone) warn(Cause::kCaught, draw, operation);
  });
  if (doubted_) check_doubted(costs, operation);

  const auto has_route = [](const DrawRecord& draw) { return draw.route != Route::kNone; };
  const auto has_gradient = [](const CostRecord& cost) {
    return physical_of(cost.value).requires_grad();
  };
  if (certainly && std::ranges::none_of(*draws_, has_route) &&
      std::ranges::none_of(costs, has_gradient)) {
    const auto found = std::ranges::find_if(*draws_, &DrawRecord::made_without_grad);
    if (found != draws_->end() && found->found.fault == nullptr)
      warn(Cause::kNoGrad, *found, operation);
  }
  if (!given_with_gradient_.empty()) check_given(costs, operation);
  if (!cleared_.empty()) watch_cleared();
}

}  // namespace aleator::internal
