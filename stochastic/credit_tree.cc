#include "aleator/stochastic/credit_tree.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <ranges>

#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator::internal {
namespace {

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
      cell = seek(cell, id);
    }
    const auto spent = [&](const auto& entry) {
      return entry.second == nullptr || entry.first > id;
    };
    mixed_.erase(std::remove_if(mixed_.begin(), mixed_.end(), spent), mixed_.end());
  }

  const SourceCell* cell_;
  absl::InlinedVector<std::pair<uint64_t, const SourceCell*>, 2> mixed_;
};

class Tree {
 public:
  explicit Tree(const std::vector<DrawRecord>& draws) : draws_(&draws) {
    branches_.reserve(draws.size() + 1);
    known_.reserve(draws.size());
  }

  void add(const CostRecord& cost, size_t index) {
    Branch& branch = branches_[find(Cursor(cost.dependence))];
    for (const Plate& plate : plates_of(cost.value)) {
      TORCH_CHECK(branch.plates.relative(plate) == nullptr, "surrogate: the cost '", cost.name,
                  "' depends on a draw that was scored on an earlier step of the beam search '",
                  plate.name(), "'; make that draw with StochasticBeamSearch or Pathwise too");
    }
    branch.costs.push_back(index);
  }

  std::vector<Branch> branches() && { return std::move(branches_); }

 private:
  // The branch for the rest of the cursor's list, grown if need be.
  size_t find(Cursor cursor) {
    c10::SmallVector<Cursor, 2> missing;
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
                  .plates = branches_[parent].plates};
    for (const Plate& plate : std::views::reverse(draw.plates)) {
      if (!place.is_mixed(plate)) continue;
      branch.mixed.push_back(plate);
      branch.own_plates = branch.own_plates.without(plate);
    }
    branch.plates.add(branch.own_plates, "surrogate");
    branches_.push_back(std::move(branch));
    return branches_.size() - 1;
  }

  const std::vector<DrawRecord>* draws_;
  std::vector<Branch> branches_{1};
  absl::flat_hash_map<Cursor, size_t> known_;
};

}  // namespace

std::vector<Branch> credit_tree(const std::vector<DrawRecord>& draws,
                                const std::vector<CostRecord>& costs) {
  Tree tree(draws);
  for (size_t i = 0; i < costs.size(); ++i) tree.add(costs[i], i);
  return std::move(tree).branches();
}

}  // namespace aleator::internal
