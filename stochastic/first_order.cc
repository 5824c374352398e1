#include "aleator/stochastic/first_order.h"

#include <torch/csrc/autograd/autograd.h>

#include <numeric>

#include "aleator/stochastic/credit_tree.h"
#include "aleator/stochastic/raw.h"
#include "aleator/stochastic/surrogate.h"
#include "aleator/wrapper/tracked/reduce.h"
#include "aleator/wrapper/tracked/tracked_impl.h"

namespace aleator::internal {
namespace {

// One number for each index of some plates of equal weights. At first, nothing.
class Field {
 public:
  Field() = default;
  explicit Field(PlateSet plates) : plates_(std::move(plates)), numbers_(count_of(plates_), 0.0) {}
  explicit Field(const at::Tensor& t) : plates_(plates_of(t)) {
    with_numbers(stacked_of(t),
                 [&](const auto* first) { numbers_.assign(first, first + stacked_of(t).numel()); });
  }

  static bool can_read(const at::Tensor& t) {
    return is_raw(stacked_of(t)) && stacked_of(t).is_contiguous() &&
           std::ranges::none_of(plates_of(t),
                                [](const Plate& plate) { return plate.weights().defined(); });
  }

  bool empty() const { return numbers_.empty(); }
  double size() const { return static_cast<double>(numbers_.size()); }
  double mean() const { return std::accumulate(numbers_.begin(), numbers_.end(), 0.0) / size(); }

  // Adds `scale` times the mean of `other` over the plates that this one lacks.
  void add(const Field& other, double scale = 1) {
    if (plates_ == other.plates_) {
      for (size_t i = 0; i < numbers_.size(); ++i) numbers_[i] += scale * other.numbers_[i];
      return;
    }
    PlateSet shared;
    for (const Plate& plate : other.plates_) {
      if (plates_.contains(plate)) shared.add(plate, "backward");
    }
    Field sums(shared);
    const Rows into = rows_within(other.plates_, shared);
    for (size_t i = 0; i < into.size(); ++i) sums.numbers_[into[i]] += other.numbers_[i];
    scale *= sums.size() / other.size();
    const Rows from = rows_within(plates_, shared);
    for (size_t i = 0; i < from.size(); ++i) numbers_[i] += scale * sums.numbers_[from[i]];
  }

  // As `add`, but first takes on those of the other's plates that are `kept`.
  void gather(const Field& other, const PlateSet& kept) {
    PlateSet wanted = plates_;
    if (empty() || plates_ != other.plates_) {
      for (const Plate& plate : other.plates_) {
        if (kept.contains(plate)) wanted.add(plate, "backward");
      }
    }
    if (empty() || wanted != plates_) {
      const Field before = std::exchange(*this, Field(std::move(wanted)));
      if (!before.empty()) add(before);
    }
    add(other);
  }

  at::Tensor stacked(at::ScalarType dtype, double scale = 1) const {
    at::Tensor t = raw_empty(plates_.sizes(), dtype);
    with_numbers(t, [&](auto* number) {
      std::ranges::transform(numbers_, number, [&](double x) { return scale * x; });
    });
    return t;
  }
  at::Tensor tracked() const { return Tracked::make(stacked(at::kDouble), plates_, {}); }

 private:
  PlateSet plates_;
  c10::SmallVector<double, 8> numbers_;
};

struct Share {
  const std::vector<Plate>* mixed;
  Field cost;
};
using Shares = c10::SmallVector<Share, 1>;

std::vector<Shares> shares_of(const std::vector<Branch>& tree, const std::vector<Field>& costs,
                              size_t draws) {
  std::vector<Shares> shares(draws);
  std::vector<Field> totals(tree.size());
  for (size_t i = tree.size() - 1; i > 0; --i) {
    const Branch& branch = tree[i];
    for (const size_t cost : branch.costs) totals[i].gather(costs[cost], branch.plates);
    if (branch.parent > 0) totals[branch.parent].gather(totals[i], tree[branch.parent].plates);
    Shares& own = shares[branch.draw];
    auto* share =
        std::ranges::find_if(own, [&](const Share& s) { return *s.mixed == branch.mixed; });
    if (share == own.end()) share = &own.emplace_back(Share{&branch.mixed});
    share->cost.gather(totals[i], branch.own_plates);
  }
  return shares;
}

class Roots {
 public:
  void add_mean_of(const at::Tensor& stacked) {
    if (!stacked.requires_grad()) return;
    const at::Tensor share = raw_empty(stacked.sizes(), stacked.scalar_type());
    with_numbers(share, [&](auto* first) {
      std::fill_n(first, share.numel(), 1.0 / static_cast<double>(share.numel()));
    });
    add(stacked, share);
  }

  void add_score_of(const DrawRecord& draw, const Shares& shares) {
    Field weight(draw.plates);
    std::vector<Credit> credits;
    for (const Share& share : shares) {
      double scale = 1;
      for (const Plate& plate : *share.mixed) scale *= static_cast<double>(plate.size());
      weight.add(share.cost, scale);
      if (draw.baseline) credits.push_back({share.cost.tracked(), *share.mixed});
    }
    const at::Tensor baseline = draw.baseline ? draw.baseline(credits) : at::Tensor();
    if (baseline.defined() && baseline.dim() == 0 && Field::can_read(baseline) &&
        !baseline.requires_grad()) {
      weight.add(Field(baseline), -1);
    } else if (baseline.defined()) {
      add(stacked_of(mean_except(baseline_term(draw, baseline, credits), {})), {});
    }
    add(stacked_of(draw.log_prob), weight.stacked(draw.log_prob.scalar_type(), 1 / weight.size()));
  }

  void backward() const {
    if (!tensors_.empty()) torch::autograd::backward(tensors_, gradients_);
  }

 private:
  void add(const at::Tensor& tensor, at::Tensor gradient) {
    if (!tensor.requires_grad()) return;
    tensors_.push_back(tensor);
    gradients_.push_back(std::move(gradient));
  }

  std::vector<at::Tensor> tensors_;
  std::vector<at::Tensor> gradients_;
};

bool is_simple(const DrawRecord& draw) {
  if (draw.correction) return false;
  return !draw.log_prob.defined() ||
         (Field::can_read(draw.log_prob) && plates_of(draw.log_prob) == draw.plates &&
          std::isfinite(Field(draw.log_prob).mean()));
}

}  // namespace

at::Tensor backward_first_order(const std::vector<DrawRecord>& draws,
                                const std::vector<CostRecord>& costs) {
  if (costs.empty() || !can_take_short_cuts() || !std::ranges::all_of(draws, is_simple) ||
      !std::ranges::all_of(costs, Field::can_read, &CostRecord::value)) {
    return {};
  }
  at::ScalarType dtype = at::kFloat;
  double total = 0;
  std::vector<Field> fields;
  fields.reserve(costs.size());
  Roots roots;
  for (const CostRecord& cost : costs) {
    total += fields.emplace_back(cost.value).mean();
    dtype = c10::promoteTypes(dtype, cost.value.scalar_type());
    roots.add_mean_of(stacked_of(cost.value));
  }
  // The general path says which cost is to blame.
  if (!std::isfinite(dtype == at::kFloat ? static_cast<float>(total) : total)) return {};

  const std::vector<Branch> tree = credit_tree(draws, costs);
  const std::vector<Shares> shares = shares_of(tree, fields, draws.size());
  for (size_t i = 0; i < draws.size(); ++i) {
    if (!draws[i].log_prob.defined()) continue;
    roots.add_score_of(draws[i], shares[i]);
    if (!shares[i].empty()) dtype = c10::promoteTypes(dtype, draws[i].log_prob.scalar_type());
  }
  roots.backward();
  at::Tensor value = raw_empty({}, dtype);
  with_numbers(value, [&](auto* number) { *number = total; });
  return value;
}

}  // namespace aleator::internal
