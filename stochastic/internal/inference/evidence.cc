#include "aleator/stochastic/internal/inference/evidence.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <ranges>

#include "aleator/dispatch/internal/host.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"

namespace aleator::internal {
namespace {

// By the id of each masked draw's plate: where it, or something below it, counts.
using Counted = absl::flat_hash_map<uint64_t, at::Tensor>;

Counted where_draws_count(const std::vector<Plate>& variables,
                          c10::ArrayRef<Observation> observations) {
  Counted counted;
  for (const Plate& plate : variables) {
    const at::Tensor& mask = conditional_of(plate)->mask;
    if (is_merged(plate)) counted[plate.id()] = at::zeros({}, at::kBool);
    if (mask.defined()) counted[plate.id()] = mask;
  }
  // An undefined `below` is everywhere.
  const auto pass_up = [&](const at::Tensor& below, const PlateSet& parents) {
    for (const Plate& parent : parents) {
      const auto own = counted.find(parent.id());
      if (own == counted.end()) continue;
      if (!below.defined()) {
        counted.erase(own);
        continue;
      }
      PlateSet kept = link_of(parent)->table->context;
      kept.add(plates_of(own->second), "decode");
      const at::Tensor anywhere = any_except(below, kept);
      own->second = anywhere.logical_or(own->second.to(anywhere.device()));
    }
  };
  for (const Observation& seen : observations) pass_up(seen.mask, plates_of(seen.log_weight));
  for (const Plate& plate : std::views::reverse(variables)) {
    const auto own = counted.find(plate.id());
    pass_up(own == counted.end() ? at::Tensor() : at::Tensor(own->second), parents_of(plate));
  }
  return counted;
}

// Padding must not sway the likeliest outcome of the other draws, so its best choice costs nothing.
Factor table_of(const Plate& plate, Semiring semiring, const Counted& counted) {
  Factor table = Factor::of_plate(plate, semiring);
  const auto mask = counted.find(plate.id());
  if (mask == counted.end() || table.target) return table;
  const at::Tensor best = Factor{table.table.amax(-1), table.plates.without(plate)}.tensor();
  return Factor::of(table.tensor() - best.masked_fill(mask->second.to(best.device()), 0));
}

// A long chain leaves many terms, so they add up in double.
Factor total_of_terms(const Elimination& elimination, const Query& query) {
  const std::string_view operation = query.operation;
  if (elimination.rest.empty()) return {at::zeros({})};
  std::vector<std::pair<PlateSet, std::vector<at::Tensor>>> groups;
  at::ScalarType dtype = at::kFloat;
  for (const Factor& term : elimination.rest) {
    auto group = std::ranges::find(groups, term.plates, [](const auto& g) { return g.first; });
    if (group == groups.end()) group = groups.insert(group, {term.plates, {}});
    group->second.push_back(term.table);
    dtype = c10::promoteTypes(dtype, term.table.scalar_type());
  }
  std::vector<Factor> sums;
  PlateSet data;
  for (const auto& [plates, tables] : groups) {
    const at::Tensor sum = tables.size() == 1   ? tables[0]
                           : tables.size() == 2 ? tables[0].add(tables[1])
                                                : wide(at::stack(tables)).sum(0);
    sums.push_back(product_along({sum, plates}, elimination.joined, operation));
    data.add(sums.back().plates.where(query.is_data), operation);
  }
  Factor total = shared_along(sums[0], data);
  for (const Factor& sum : c10::ArrayRef(sums).slice(1))
    total = multiply(total, shared_along(sum, data), Semiring::kLogSum);
  total.table = total.table.to(dtype);
  return total;
}

}  // namespace

Query query_of(const GraphContext& graph, Semiring semiring, std::string_view operation) {
  const auto is_data = [owner = graph.owner.get()](const Plate& plate) {
    return owner->is_data(plate);
  };
  return {semiring, operation, graph.owner->max_elements(), {}, is_data};
}

void check_zeros(GraphState& graph, const Evidence& evidence,
                 c10::ArrayRef<Observation> observations) {
  if (!is_variable(evidence.log_weight.table)) return;
  std::vector<at::Tensor> tables;
  const auto add = [&](const at::Tensor& p) {
    if (p.defined() && !known_in(p, kPositive))
      tables.push_back(p.flatten().to(evidence.log_weight.table.options()));
  };
  for (const Plate& plate : evidence.variables) {
    if (conditional_of(plate)->may_be_zero) add(physical_of(plate.weights()));
  }
  for (const Observation& seen : observations) add(seen.with_zeros);
  if (tables.empty()) return;
  const at::Tensor all = at::cat(tables);
  if (always_in(all, kPositive)) return;
  const at::Tensor zeros = all.where(all.eq(0), 0);
  bool is_lost = false;
  if (may_be_recomputed()) {
    graph.owner->assume_constant(zeros);
  } else {
    host.wait([&] { is_lost = has_nonzero_derivative(zeros); });
  }
  if (is_lost) graph.owner->report({&kImpossibleOutcome, std::string(evidence.query.operation)});
}

void mix_inner_draws(Dependence& dependence, const Record& record) {
  if (!record.any_inner) return;
  const SourceSet sources = without_tags(dependence.sources());
  for_each_source(sources, [&](const Source& source) {
    const DrawRecord& draw = record.draws[source.index];
    if (!draw.may_be_inner()) return;
    Dependence own(subtract(draw.sources, draw.parents));
    for (const Plate& plate : draw.plates.where(&is_summed_out)) own.mix(plate);
    dependence.add(own);
  });
}

Factor shared_along(const Factor& term, const PlateSet& data) {
  at::Tensor t = term.tensor();
  for (const Plate& plate : data.without(term.plates)) {
    t = has_equal_weights(plate) ? t.div(std::max<int64_t>(1, plate.total().value_or(plate.size())))
                                 : t.div(plate.weights().sum().to(t.device()));
  }
  return Factor::of(t);
}

at::Tensor any_except(const at::Tensor& mask, const PlateSet& kept) {
  at::Tensor anywhere = mask;
  for (const Plate& plate : std::views::reverse(plates_of(mask))) {
    if (kept.contains(plate)) continue;
    anywhere = make_tracked(physical_of(anywhere).any(plates_of(anywhere).position(plate)),
                            plates_of(anywhere).without(plate), {});
  }
  return anywhere;
}

std::vector<Plate> with_ancestors(c10::ArrayRef<Observation> observations,
                                  c10::ArrayRef<Plate> wanted, std::string_view operation,
                                  absl::flat_hash_set<uint64_t>& seen) {
  std::vector<Plate> found;
  const auto reach = [&](const auto& plates) {
    for (const Plate& plate : plates) {
      if (!is_summed_out(plate) || !seen.insert(plate.id()).second) continue;
      TORCH_CHECK(is_conditional(plate), operation, ": the weights of the plate ", plate,
                  " depend on a marginalized draw, so it cannot stay while that is summed out; ",
                  "draw '", plate.name(), "' with Marginalize too, or with ScoreFunction");
      found.push_back(plate);
    }
  };
  reach(wanted);
  for (const Observation& observation : observations) reach(plates_of(observation.log_weight));
  // NOLINTNEXTLINE(modernize-loop-convert): it grows.
  for (size_t i = 0; i < found.size(); ++i) reach(parents_of(found[i]));
  std::ranges::sort(found, {}, &Plate::id);
  return found;
}

Evidence::Evidence(const Record& record, c10::ArrayRef<Observation> observations,
                   c10::ArrayRef<Plate> wanted, Query asked)
    : query(std::move(asked)) {
  std::vector<Factor> factors;
  absl::flat_hash_set<uint64_t> seen;
  variables = with_ancestors(observations, wanted, query.operation, seen);
  // A sum over padding is 1 by itself.
  const Counted counted =
      query.semiring == Semiring::kMax ? where_draws_count(variables, observations) : Counted();
  for (const Plate& plate : variables) {
    factors.push_back(table_of(plate, query.semiring, counted));
    dependence.add(conditional_of(plate)->dependence);
  }
  for (const Observation& observation : observations) {
    factors.push_back(Factor::of(observation.log_weight));
    dependence.add(observation.dependence);
  }
  run(record, std::move(factors), /*keeps_steps=*/!wanted.empty());
}

Evidence::Evidence(const Record& record, std::vector<Factor> factors, Dependence of_factors,
                   const PlateSet& joined, Query asked)
    : query(std::move(asked)), dependence(std::move(of_factors)) {
  for (const Plate& plate : joined) dependence.mix(plate);
  run(record, std::move(factors), /*keeps_steps=*/true);
}

void Evidence::run(const Record& record, std::vector<Factor> factors, bool keeps_steps) {
  elimination = eliminate(std::move(factors), query, keeps_steps);
  log_weight = total_of_terms(elimination, query);
  for (const Plate& plate : elimination.joined) dependence.mix(plate);
  mix_inner_draws(dependence, record);
}

void Evidence::check_possible(std::string_view operation) const {
  validate(operation, "the evidence", log_weight.table,
           {-kInf, kInf, false, false, false,
            "have a positive probability for every datum and sample (log_marginal() is -inf for "
            "the others; observe them under a mask)"});
}

}  // namespace aleator::internal
