// Each cost is multiplied by exp(the scores of the draws it depends on), and each draw's estimator
// is shown the costs that depend on it. Done pair by pair, that is quadratic in a chain. But the
// lists of Note [Dependence] share their tails, so they form a tree: scores are summed once from
// its root outwards, and costs once from its leaves inwards.
#include "aleator/stochastic/surrogate.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <ranges>

#include "aleator/stochastic/distributions/validation.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/stacking.h"

namespace aleator::internal {
namespace {

void accumulate(at::Tensor& total, const at::Tensor& term) {
  total = total.defined() ? total.add(term) : term;
}

// A place in a list of sources, with the matching place in each list of mixed sources.
class Cursor {
 public:
  explicit Cursor(const Dependence& dependence) : cell_(dependence.sources().get()) {
    for (const Dependence::Mixed& mixed : dependence.mixed()) {
      mixed_.emplace_back(mixed.plate, mixed.sources.get());
    }
    settle();
  }

  // Only tags are left.
  bool done() const { return cell_ == nullptr || cell_->owner == nullptr; }
  const Source& source() const { return *cell_->source; }
  bool is_mixed(const Plate& plate) const {
    return std::ranges::any_of(mixed_, [&](const auto& entry) {
      return entry.first == plate.id() && entry.second->source == cell_->source;
    });
  }
  void advance() {
    cell_ = cell_->rest.get();
    settle();
  }

  friend bool operator==(const Cursor&, const Cursor&) = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Cursor& cursor) {
    return Hash::combine(std::move(hash), cursor.cell_, cursor.mixed_);
  }

 private:
  // Drops what cannot matter from here on, so that equal futures compare equal.
  void settle() {
    if (done()) return;
    const uint64_t id = source().id;
    for (auto& [plate, cell] : mixed_) {
      while (cell != nullptr && cell->source->id > id) cell = cell->rest.get();
    }
    const auto spent = [&](const auto& entry) {
      return entry.second == nullptr || entry.first > id;
    };
    mixed_.erase(std::remove_if(mixed_.begin(), mixed_.end(), spent), mixed_.end());
  }

  const SourceCell* cell_;
  absl::InlinedVector<std::pair<uint64_t, const SourceCell*>, 2> mixed_;
};

// One draw, mixed in one way, after the draws on the path to the root.
struct Branch {
  size_t parent = 0;
  size_t draw = 0;
  std::vector<Plate> mixed;
  // The draw's plates but `mixed`; and those of the whole path.
  PlateSet own_plates;
  PlateSet plates;
  // The draw's log_prob - detach(log_prob), and its sum along the path; undefined if there is none.
  at::Tensor own_score;
  at::Tensor score;
  // The costs that depend on exactly the path's draws, averaged down to `plates`.
  at::Tensor cost;
};

at::Tensor score_of(const at::Tensor& log_prob, const std::vector<Plate>& mixed) {
  at::Tensor stacked = stacked_of(log_prob);
  PlateSet plates = plates_of(log_prob);
  for (const Plate& plate : mixed) {
    if (!plates.contains(plate)) continue;
    stacked = stacked.sum(plates.position(plate));
    plates = plates.without(plate);
  }
  return Tracked::make(stacked.sub(stacked.detach()), plates, {});
}

class Tree {
 public:
  explicit Tree(const std::vector<DrawRecord>& draws) : draws_(&draws) {}

  void add(const CostRecord& cost) {
    Branch& branch = branches_[find(Cursor(cost.dependence))];
    for (const Plate& plate : plates_of(cost.value)) {
      TORCH_CHECK(branch.plates.relative(plate) == nullptr, "surrogate: the cost '", cost.name,
                  "' depends on a draw that was scored on an earlier step of the beam search '",
                  plate.name(), "'; make that draw with StochasticBeamSearch or Pathwise too");
    }
    accumulate(branch.cost, mean_except(cost.value, branch.plates));
  }

  // The scored costs: one tensor for each branch that has any.
  std::vector<at::Tensor> terms() const {
    std::vector<at::Tensor> terms;
    for (const Branch& branch : branches_) {
      if (!branch.cost.defined()) continue;
      terms.push_back(branch.score.defined() ? branch.score.exp().mul(branch.cost) : branch.cost);
    }
    return terms;
  }

  // For each draw that has a correction, the costs that depend on it.
  std::vector<std::vector<Credit>> credits() const {
    std::vector<std::vector<Credit>> credits(draws_->size());
    const bool differentiable = std::ranges::any_of(*draws_, &DrawRecord::differentiates_credits);
    const at::AutoGradMode grad_mode(differentiable && at::GradMode::is_enabled());
    std::vector<at::Tensor> beyond(branches_.size());
    for (size_t i = branches_.size() - 1; i > 0; --i) {
      const Branch& branch = branches_[i];
      at::Tensor total = std::move(beyond[i]);
      if (branch.cost.defined()) {
        accumulate(total, differentiable ? branch.cost : branch.cost.detach());
      }
      if (branch.parent > 0) {
        const bool scored = differentiable && branch.own_score.defined();
        accumulate(beyond[branch.parent],
                   mean_except(scored ? branch.own_score.exp().mul(total) : total,
                               branches_[branch.parent].plates));
      }
      const DrawRecord& draw = (*draws_)[branch.draw];
      if (!draw.correction) continue;
      const at::AutoGradMode own_mode(draw.differentiates_credits && at::GradMode::is_enabled());
      if (differentiable && !draw.differentiates_credits) total = total.detach();
      std::vector<Credit>& own = credits[branch.draw];
      auto credit = std::ranges::find(own, branch.mixed, &Credit::mixed);
      if (credit == own.end()) credit = own.insert(credit, {.mixed = branch.mixed});
      accumulate(credit->cost, mean_except(total, branch.own_plates));
    }
    return credits;
  }

 private:
  // The branch for the rest of the cursor's list, grown if need be.
  size_t find(Cursor cursor) {
    std::vector<Cursor> missing;
    size_t branch = 0;
    for (; !cursor.done(); cursor.advance()) {
      if (const auto known = known_.find(cursor); known != known_.end()) {
        branch = known->second;
        break;
      }
      missing.push_back(cursor);
    }
    for (Cursor& place : std::views::reverse(missing)) {
      if (place.source().owner) branch = grow(branch, place);
      known_.emplace(std::move(place), branch);
    }
    return branch;
  }

  size_t grow(size_t parent, const Cursor& place) {
    const DrawRecord& draw = (*draws_)[place.source().index];
    if (!draw.log_prob.defined() && !draw.correction) return parent;
    Branch branch{.parent = parent,
                  .draw = place.source().index,
                  .own_plates = draw.plates,
                  .plates = branches_[parent].plates,
                  .score = branches_[parent].score};
    for (const Plate& plate : std::views::reverse(draw.plates)) {
      if (!place.is_mixed(plate)) continue;
      branch.mixed.push_back(plate);
      branch.own_plates = branch.own_plates.without(plate);
    }
    branch.plates.add(branch.own_plates, "surrogate");
    if (draw.log_prob.defined()) {
      branch.own_score = score_of(draw.log_prob, branch.mixed);
      accumulate(branch.score, branch.own_score);
    }
    branches_.push_back(std::move(branch));
    return branches_.size() - 1;
  }

  const std::vector<DrawRecord>* draws_;
  // A parent comes before its children. The first is the root, which has no draw.
  std::vector<Branch> branches_{1};
  absl::flat_hash_map<Cursor, size_t> known_;
};

at::Tensor add_up(std::vector<at::Tensor> terms) {
  for (at::Tensor& term : terms) term = stacked_of(mean_except(term, {}));
  if (terms.empty()) return at::zeros({});
  return terms.size() == 1 ? terms[0] : at::stack(terms).sum();
}

[[noreturn]] void report_non_finite(const std::vector<CostRecord>& costs) {
  for (const CostRecord& cost : costs) {
    TORCH_CHECK(always_in(stacked_of(cost.value), kFinite), "surrogate: the cost '", cost.name,
                "' is NaN or infinite for some sample; look at it with unwrap()");
  }
  TORCH_CHECK(false, "surrogate: each cost is finite, but their total overflows, or a draw's ",
              "log-probability or weight is not finite; look at the draws' parameters");
}

}  // namespace

at::Tensor build_surrogate(const std::vector<DrawRecord>& draws,
                           const std::vector<CostRecord>& costs) {
  Tree tree(draws);
  for (const CostRecord& cost : costs) tree.add(cost);
  at::Tensor total = add_up(tree.terms());
  // Before the corrections, so that no estimator learns from it.
  if (!always_in(total, kFinite)) report_non_finite(costs);
  if (std::ranges::none_of(draws, [](const DrawRecord& draw) { return bool(draw.correction); })) {
    return total;
  }
  const std::vector<std::vector<Credit>> credits = tree.credits();
  std::vector<at::Tensor> terms;
  for (size_t i = 0; i < draws.size(); ++i) {
    at::Tensor term = draws[i].correction ? draws[i].correction(credits[i]) : at::Tensor();
    if (!term.defined()) continue;
    TORCH_CHECK(term.dim() == 0, "surrogate: the correction of the draw '", draws[i].name,
                "' must be one scalar for each sample, but has the shape ", term.sizes());
    terms.push_back(std::move(term));
  }
  return terms.empty() ? total : total.add(add_up(std::move(terms)).to(total.options()));
}

}  // namespace aleator::internal
