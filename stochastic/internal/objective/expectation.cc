#include "aleator/stochastic/internal/objective/expectation.h"

#include <ATen/core/grad_mode.h>

#include <ranges>

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/objective/plated_scalar.h"

namespace aleator::internal {
namespace {

PlateSet replaced_by_parents(const PlateSet& frontier, const Plate& plate) {
  PlateSet next = frontier.without(plate);
  next.add(parents_of(plate).where(&is_summed_out), "surrogate");
  return next;
}

}  // namespace

Expectation::Expectation(const std::vector<DrawRecord>& draws, const std::vector<CostRecord>& costs,
                         int64_t max_elements)
    : draws_(&draws),
      costs_(&costs),
      max_elements_(max_elements),
      with_gradients_(at::GradMode::is_enabled()),
      cleared_(costs.size()) {
  frontiers_.push_back({.is_shared = true, .factors = std::vector<Factor>()});
  numbers_[{0}] = 0;
  const bool any_inner = std::ranges::any_of(draws, &DrawRecord::is_inner);
  for (const CostRecord& cost : costs) {
    const Pending pending = any_inner ? pending_in(without_tags(cost.dependence.sources())) : 0;
    starts_.push_back(walk_from(plates_of(cost.value).where(&is_summed_out), pending));
  }
  // The inner draws' baselines and corrections will be averaged too.
  for (const DrawRecord& draw : draws) {
    if (draw.is_inner() && draw.wants_credits()) walk_from(draw.plates.where(&is_summed_out), 0);
  }
}

PlateSet Expectation::unmixed_plates(const Source& draw) const {
  return (*draws_)[draw.index].unmixed_plates(draw);
}

Expectation::Pending Expectation::pending_in(const SourceSet& sources) {
  if (!sources) return 0;
  if (const auto known = filtered_.find(sources.get()); known != filtered_.end())
    return known->second;
  Pending set = 0;
  if (!sources->is_leaf()) {
    const Pending older = pending_in(sources->older);
    set = join(older, pending_in(sources->newer));
  } else if (const Source& leaf = newest_source(sources);
             (*draws_)[leaf.index].is_inner_for(leaf)) {
    std::vector<uint64_t> key = {leaf.index};
    for (const Plate& plate : unmixed_plates(leaf)) key.push_back(plate.id());
    const auto [place, is_new] = leaves_.try_emplace(std::move(key), nodes_.size());
    if (is_new) nodes_.push_back({.leaf = &leaf});
    set = place->second;
  }
  return filtered_[sources.get()] = set;
}

Expectation::Pending Expectation::join(Pending older, Pending newer) {
  if (older == 0 || newer == 0) return older + newer;
  const auto [place, is_new] = joins_.try_emplace({older, newer}, nodes_.size());
  if (is_new) nodes_.push_back({older, newer, nodes_[newer].leaf});
  return place->second;
}

Expectation::Pending Expectation::without_newest(Pending set) {
  const PendingNode node = nodes_[set];
  return node.newer == 0 ? 0 : join(node.older, without_newest(node.newer));
}

size_t Expectation::walk_from(PlateSet plates, Pending pending) {
  // The rounding of float32 probabilities adds up along a chain.
  constexpr int64_t kDeep = 16;
  const size_t first = frontiers_.size();
  size_t met = 0;
  while (true) {
    std::vector<uint64_t> key = {pending};
    for (const Plate& plate : plates) key.push_back(plate.id());
    const auto [place, is_new] = numbers_.try_emplace(std::move(key), frontiers_.size());
    met = place->second;
    if (frontiers_.size() > first) frontiers_.back().next = met;
    if (!is_new) break;
    Frontier& here = frontiers_.emplace_back(Frontier{plates, pending});
    // With draws pending, it goes by the order of the program, so that none outlives its plates.
    const Source* draw = nodes_[pending].leaf;
    if (draw != nullptr && (plates.empty() || plates[plates.size() - 1].id() < draw->owned_time)) {
      here.draw = draw;
      plates.add(unmixed_plates(*draw).where(&is_summed_out), "surrogate");
      pending = without_newest(pending);
    } else {
      here.plate = draw != nullptr ? plates[plates.size() - 1] : best_to_average(plates);
      is_deep_ |= is_conditional(*here.plate) && link_of(*here.plate)->table->depth >= kDeep;
      if (!is_merged(*here.plate))
        dtype_ = c10::promoteTypes(dtype_, here.plate->weights().scalar_type());
      plates = replaced_by_parents(plates, *here.plate);
    }
  }
  frontiers_[met].is_shared = true;
  if (frontiers_.size() == first) return met;
  frontiers_[first].is_shared = true;
  for (size_t i = frontiers_.size(); i-- > first;) {
    Frontier& next = frontiers_[frontiers_[i].next];
    frontiers_[i].steps_left = next.steps_left + 1;
    // `add_credit` may need the factors below a draw.
    next.is_shared |= frontiers_[i].draw != nullptr;
  }
  return first;
}

std::optional<Factor> Expectation::factor_of_step(const Frontier& frontier) const {
  if (frontier.plate) {
    Factor weights = Factor::of_plate(*frontier.plate, Semiring::kSum);
    if (is_deep_ && is_conditional(*frontier.plate) && !weights.target) {
      const at::Tensor precise = wide(weights.table);
      weights.table = precise.div(precise.sum(-1, /*keepdim=*/true));
    }
    return weights;
  }
  const DrawRecord& draw = (*draws_)[frontier.draw->index];
  if (!draw.log_prob().defined()) return std::nullopt;
  const at::Tensor& log_prob = physical_of(draw.log_prob());
  std::vector<Factor> no_shifts;
  const Factor score{log_prob.sub(log_prob.detach()), plates_of(draw.log_prob())};
  Factor dice = contract({score}, score.plates.without(unmixed_plates(*frontier.draw)),
                         Semiring::kSum, no_shifts);
  dice.table = dice.table.exp();
  return dice;
}

const std::vector<Factor>& Expectation::factors_at(size_t start) {
  const at::AutoGradMode grad_mode(with_gradients_);
  std::vector<size_t> unknown;
  for (size_t i = start; !frontiers_[i].factors; i = frontiers_[i].next) {
    if (frontiers_[i].is_shared) unknown.push_back(i);
  }
  for (const size_t shared : std::views::reverse(unknown)) {
    std::vector<Factor> factors;
    size_t i = shared;
    for (; !frontiers_[i].factors; i = frontiers_[i].next) {
      if (std::optional<Factor> factor = factor_of_step(frontiers_[i]))
        factors.push_back(std::move(*factor));
    }
    std::ranges::copy(*frontiers_[i].factors, std::back_inserter(factors));
    const Query query{Semiring::kSum, "surrogate", max_elements_, frontiers_[shared].plates};
    factors = eliminate(std::move(factors), query).rest;
    absorb(factors, Semiring::kSum);
    frontiers_[shared].factors = std::move(factors);
  }
  return *frontiers_[start].factors;
}

at::Tensor Expectation::product_over(std::vector<Factor> factors, const PlateSet& kept) const {
  factors = eliminate(std::move(factors), {Semiring::kSum, "surrogate", max_elements_, kept}).rest;
  PlateSet all;
  for (const Factor& factor : factors) all.add(factor.scope(), "surrogate");
  check_table(all, "surrogate", max_elements_);
  std::vector<Factor> no_shifts;
  return contract(std::move(factors), {}, Semiring::kSum, no_shifts).tensor();
}

at::Tensor Expectation::mean_from(size_t start, const at::Tensor& t) {
  std::vector<Factor> factors = factors_at(start);
  factors.push_back(Factor::of(t));
  // Weights need not add up to 1, so it matters that the mean meets those of the contexts.
  const PlateSet weighted = with_contexts(plates_of(t)).where([](const Plate& plate) {
    return !is_summed_out(plate) && (is_weighted(plate) || plate.size() == 0);
  });
  Factor mean = Factor::of(product_over(std::move(factors), {})).spread_over(weighted);
  if (is_deep_) mean.table = mean.table.to(c10::promoteTypes(t.scalar_type(), dtype_));
  return mean.tensor();
}

at::Tensor Expectation::of_cost(size_t index) {
  const size_t start = starts_[index];
  at::Tensor& cost = cleared_[index] = (*costs_)[index].value;
  if (start == 0) return cost;
  if (!on_host_in(cost, kFinite) && !frontiers_[start].plates.empty()) {
    const at::Tensor joint = product_over(factors_at(start), frontiers_[start].plates);
    cost = zero_where_weightless(cost, joint.detach());
  }
  return mean_from(start, cost);
}

at::Tensor Expectation::of(const at::Tensor& t) {
  const size_t start = walk_from(plates_of(t).where(&is_summed_out), 0);
  return start == 0 ? t : mean_from(start, t);
}

c10::ArrayRef<Credit> Expectation::credits_of(size_t draw) {
  if (credits_.empty()) send_costs_back();
  return credits_[draw];
}

// Each frontier gets the mean of the costs whose walks pass it, given its plates. Those with
// different plates are kept apart, since a cost counts once along a plate that it lacks.
void Expectation::send_costs_back() {
  credits_.resize(draws_->size());
  const at::NoGradGuard no_grad;
  std::vector<std::vector<Factor>> sums(frontiers_.size());
  const auto add = [&](size_t frontier, const Factor& cost) {
    const auto alike = std::ranges::find(sums[frontier], cost.plates, &Factor::plates);
    if (alike == sums[frontier].end()) return sums[frontier].push_back(cost);
    alike->table = alike->table.add(cost.table.to(alike->table.device()));
  };
  for (size_t i = 0; i < starts_.size(); ++i) {
    if (frontiers_[starts_[i]].pending != 0) add(starts_[i], Factor::of(cleared_[i].detach()));
  }
  std::vector<size_t> order(frontiers_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return frontiers_[i].steps_left; });
  for (const size_t i : order) {
    const Frontier& here = frontiers_[i];
    const std::vector<Factor> costs = std::move(sums[i]);
    if (here.draw != nullptr && !costs.empty()) add_credit(here, costs);
    if (frontiers_[here.next].pending == 0) continue;
    for (const Factor& cost : costs) {
      add(here.next, here.draw != nullptr ? cost
                                          : Factor::of(product_over({*factor_of_step(here), cost},
                                                                    frontiers_[here.next].plates)));
    }
  }
}

void Expectation::add_credit(const Frontier& frontier, const std::vector<Factor>& costs) {
  const DrawRecord& draw = (*draws_)[frontier.draw->index];
  if (!draw.wants_credits()) return;
  const PlateSet plates = unmixed_plates(*frontier.draw);
  const PlateSet given = plates.where(&is_summed_out);
  PlatedScalar total;
  for (const Factor& cost : costs) {
    at::Tensor mean = cost.tensor();
    if (!given.includes(cost.variables())) {
      std::vector<Factor> factors = factors_at(frontier.next);
      const at::Tensor chance = product_over(factors, given);
      factors.push_back(cost);
      mean = product_over(std::move(factors), given).div(chance).masked_fill(chance.eq(0), 0);
    }
    total.add_mean(PlatedScalar(mean.detach().to(draw.device)), plates);
  }
  const PlateSet reduced = draw.plates.without(plates);
  const std::vector<Plate> mixed(std::reverse_iterator(reduced.end()),
                                 std::reverse_iterator(reduced.begin()));
  std::vector<Credit>& credits = credits_[frontier.draw->index];
  const auto alike = std::ranges::find(credits, mixed, &Credit::mixed);
  if (alike == credits.end()) return credits.push_back({total.tensor(), mixed});
  alike->cost = alike->cost.add(total.tensor());
}

}  // namespace aleator::internal
