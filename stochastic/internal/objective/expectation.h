// Note [Expectations]
// A cost's mean over the marginalized draws needs their joint probability on its own plates. That
// comes from a walk back through its ancestors, whose *frontier* is the plates that are still to be
// explained. Walks that meet share the rest, so a cost at each step of a chain takes linear time:
//
//   c3: {z3} -> {z2} -> {z1} -> {}        c2: {z2} -> ...
//
// Between two meetings the tables are eliminated in whatever order is best.
//
// A scored draw on a summed-out plate is an *inner* draw. Its DiCE operator must enter before that
// plate goes, so a frontier also has the inner draws that are pending, and ScoreSums has none.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/stochastic/internal/elimination/eliminate.h"
#include "aleator/stochastic/internal/record/record.h"

namespace aleator::internal {

class Expectation {
 public:
  // Both must outlive it.
  Expectation(const std::vector<DrawRecord>& draws, const std::vector<CostRecord>& costs,
              int64_t max_elements);

  // The mean of a cost over its summed-out plates and their ancestors. It keeps the other plates,
  // and has the DiCE operators of its inner draws.
  at::Tensor of_cost(size_t index);
  // The same for any scalar, with no DiCE operator.
  at::Tensor of(const at::Tensor& t);
  // The costs downstream of an inner draw, given its plates, with no gradient.
  c10::ArrayRef<Credit> credits_of(size_t draw);

 private:
  // A set of inner draws, as a trie in which equal sets have equal numbers. 0 is the empty set.
  using Pending = uint32_t;
  struct PendingNode {
    Pending older = 0;
    Pending newer = 0;
    // The newest.
    const Source* leaf = nullptr;
  };
  struct Frontier {
    PlateSet plates;
    Pending pending = 0;
    // The step from here takes one of these two.
    std::optional<Plate> plate;
    const Source* draw = nullptr;
    size_t next = 0;
    size_t steps_left = 0;
    // Whether a walk starts or meets another here. If so, its factors are kept once they are known.
    bool is_shared = false;
    std::optional<std::vector<Factor>> factors;
  };

  Pending pending_in(const SourceSet& sources);
  Pending join(Pending older, Pending newer);
  Pending without_newest(Pending set);
  PlateSet unmixed_plates(const Source& draw) const;

  size_t walk_from(PlateSet plates, Pending pending);
  std::optional<Factor> factor_of_step(const Frontier& frontier) const;
  const std::vector<Factor>& factors_at(size_t start);
  at::Tensor product_over(std::vector<Factor> factors, const PlateSet& kept) const;
  at::Tensor mean_from(size_t start, const at::Tensor& t);
  void send_costs_back();
  void add_credit(const Frontier& frontier, const std::vector<Factor>& costs);

  const std::vector<DrawRecord>* draws_;
  const std::vector<CostRecord>* costs_;
  int64_t max_elements_;
  bool with_gradients_;
  // Whether the tables are widened; and their widest dtype before that.
  bool is_deep_ = false;
  at::ScalarType dtype_ = at::kFloat;

  std::vector<PendingNode> nodes_ = {PendingNode()};
  absl::flat_hash_map<const SourceNode*, Pending> filtered_;
  absl::flat_hash_map<std::pair<Pending, Pending>, Pending> joins_;
  absl::flat_hash_map<std::vector<uint64_t>, Pending> leaves_;

  // The first is the empty one.
  std::vector<Frontier> frontiers_;
  absl::flat_hash_map<std::vector<uint64_t>, size_t> numbers_;
  std::vector<size_t> starts_;
  // The costs, with 0 for any value that is impossible and not finite.
  std::vector<at::Tensor> cleared_;
  std::vector<std::vector<Credit>> credits_;
};

}  // namespace aleator::internal
