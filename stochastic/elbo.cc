#include "aleator/stochastic/elbo.h"

#include <deque>

#include "aleator/dispatch/ignore_jumps.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/stochastic/distributions/internal/unrounded.h"
#include "aleator/stochastic/internal/inference/joint.h"

namespace aleator::internal {
namespace {

struct GuideDraw {
  at::Tensor value;
  at::Tensor log_prob;
  SupportKind support;
};
// By name, in order.
using GuideDraws = std::map<std::string, std::deque<GuideDraw>>;

class GuideCollector final : public Handler {
 public:
  explicit GuideCollector(Graph& graph) : graph_(&graph) {}

  at::Tensor handle(const Site& site) override {
    TORCH_CHECK(site.kind() != SiteKind::kEvidence, "elbo: the guide has the evidence '",
                site.name(),
                "'; observe or condition it in the model alone, and draw it in no guide");
    at::Tensor value = site.run();
    // A draw that a handler has fixed is no latent.
    if (site.is_drawn() && (site.kind() == SiteKind::kGiven || !site.value().defined())) {
      const at::Tensor copy = with_unrounded(value, [](const at::Tensor& t) { return t.clone(); });
      draws[site.name()].push_back(
          {copy, graph_->log_prob(value), site.distribution().support_kind()});
    }
    return value;
  }

  GuideDraws draws;

 private:
  Graph* graph_;
};

const char* support_named(SupportKind kind) {
  return kind == SupportKind::kDiscrete ? "discrete"
         : kind == SupportKind::kReal   ? "continuous and unbounded"
                                        : "continuous and bounded";
}

void refuse_namesakes(const std::string& name, const PlateSet& some, const PlateSet& others) {
  for (const Plate& plate : some) {
    const auto is_namesake = [&](const Plate& other) {
      return other != plate && other.name() == plate.name();
    };
    TORCH_CHECK(is_of_samples(plate) || others.find(is_namesake) == nullptr, "elbo: '", name,
                "' meets two plates named '", plate.name(),
                "', as when the model and the guide each make their own; make one Plate outside "
                "them, and give it to both as an input");
  }
}

class GuidedModel final : public Joint {
 public:
  GuidedModel(GraphState& graph, GuideDraws draws)
      : Joint(graph, "elbo"), draws_(std::move(draws)) {}

  void finish() override {
    for (const auto& [name, left] : draws_) {
      TORCH_CHECK(left.empty(), "elbo: the guide has ", left.size(), " more of the draw '", name,
                  "' than the model leaves unobserved; give each of the guide's draws the name of "
                  "one of the model's, and draw any noise of the guide's own with torch");
    }
  }

 private:
  Latent latent_for(const Site& draw) override {
    const auto found = draws_.find(draw.name());
    if (found == draws_.end() || found->second.empty()) {
      TORCH_CHECK(found == draws_.end(), "elbo: the model has more of the draw '", draw.name(),
                  "' than the guide; draw each in the guide too, or name apart those to sum out");
      TORCH_CHECK(draw.family().has_enumerate_support(), "elbo: the guide lacks the model's draw '",
                  draw.name(), "', and a ", draw.distribution().name(),
                  " cannot be summed out; draw it in the guide too, or observe it");
      return {};
    }
    const GuideDraw guide = std::move(found->second.front());
    found->second.pop_front();
    check_fits(draw, guide);
    return {guide.value, guide.log_prob.neg(), /*may_be_masked=*/true};
  }

  void check_sum(const Evidence& sum, c10::ArrayRef<Observation> taken) const override {
    check_zeros(graph(), sum, taken);
  }

  void check_fits(const Site& draw, const GuideDraw& guide) const {
    const std::string& name = draw.name();
    const SupportKind support = draw.distribution().support_kind();
    TORCH_CHECK(guide.support == support ||
                    (guide.support == SupportKind::kBounded && support == SupportKind::kReal),
                "elbo: the draw '", name, "' is ", support_named(support), " in the model, but ",
                support_named(guide.support),
                " in the guide; draw it from a family, or through a transform, that stays in the "
                "model's support");
    const auto table = [&] { return draw.table({{"the guide's draw", guide.value}}); };
    TORCH_CHECK(guide.value.sizes() == at::IntArrayRef(draw.draw_shape()), "elbo: the draw '", name,
                "' has the shape ", at::IntArrayRef(draw.draw_shape()), " in the model, but ",
                guide.value.sizes(), " in the guide; expand the parameters of one", table());
    const PlateSet models = data_plates_of(draw);
    const PlateSet guides = data_plates_in(graph(), plates_of(guide.value));
    refuse_namesakes(name, models.without(guides), guides);
    TORCH_CHECK(
        guides.includes(models), "elbo: the model draws '", name, "' for each index of [",
        models.without(guides),
        "], but the guide once for all; give that plate to the guide's sample() in its plates",
        table());
    TORCH_CHECK(!draw.state().states_plates || models.includes(guides), "elbo: the guide draws '",
                name, "' for each index of [", guides.without(models),
                "], but the model once for all; give both the same plates", table());
  }

  GuideDraws draws_;
};

// The weight total / size stands for the other data only in a term that sees one datum's draws.
void check_minibatches(const Record& record, const Joint::Term& term,
                       std::unordered_set<SourceSet>& seen) {
  const auto check = [&](const Source& source) {
    const DrawRecord& draw = record.draws[source.index];
    for (const Plate& plate : draw.plates) {
      TORCH_CHECK(!is_subsampled(plate) || !is_mixed(source, plate), "elbo: '", term.name,
                  "' depends on the draws '", draw.name, "' of all the indices of the minibatch ",
                  plate, ", which cannot stand for the other data; leave that plate on the term, ",
                  "or use all the data");
    }
  };
  for_each_source(without_tags(dependence_of(term.log_density).sources()), check, &seen);
}

// A graph averages a cost over each plate that has no weights.
double count_of_data(const GraphState& graph, const Joint::Term& term) {
  PlateSet plates = with_contexts(plates_of(term.log_density));
  plates.add_newest(plates_of(term.mask), "elbo");
  refuse_namesakes(term.name, plates, plates);
  return plates
      .where([&](const Plate& plate) { return !is_weighted(plate) && graph.owner->is_data(plate); })
      .count();
}

}  // namespace

void add_elbo(Graph& graph, c10::function_ref<void()> model, c10::function_ref<void()> guide) {
  GraphState& state = *state_of(graph);
  TORCH_CHECK(!may_be_recomputed(),
              "elbo: a checkpoint cannot repeat this call; use checkpoints inside the model or the "
              "guide");
  TORCH_CHECK(state.observations_used == state.observations.size(), "elbo: the evidence '",
              state.observations.back().name,
              "' came before this call, so it is no part of the bound; observe it in the model");
  GuideCollector collector(graph);
  {
    const Outermost collecting(state, collector, "elbo");
    guide();
  }
  GuidedModel guided(state, std::move(collector.draws));
  {
    const Outermost replaying(state, guided, "elbo");
    model();
  }
  guided.finish();
  std::vector<Joint::Term> terms;
  {
    const DrawOwner::Use use(*state.owner, "elbo");
    const IgnoreJumps trusted;
    FunctionScope scope("aleator::elbo", [] { return FunctionScope::Arguments(); });
    terms = guided.terms();
    std::unordered_set<SourceSet> seen;
    std::vector<at::Tensor> costs;
    for (Joint::Term& term : terms) {
      check_minibatches(state, term, seen);
      costs.push_back(term.log_density = term.log_density.mul(-count_of_data(state, term)));
    }
    state.observations_used = state.observations_differentiated = state.observations.size();
    scope.returns(costs);
  }
  for (const auto& [name, cost, mask] : terms)
    state.submit({.kind = SiteKind::kCost, .name = name, .value = cost, .mask = mask});
}

}  // namespace aleator::internal
