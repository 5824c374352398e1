#include "aleator/stochastic/internal/credit/leave_one_out.h"

#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/internal/credit/steps.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

at::Tensor added_up(const at::Tensor& t, const Plate& plate) {
  return PlatedScalar(t).sum_over(plate).tensor();
}

at::Tensor count_of(const at::Tensor& members, const Plate& plate, const at::Tensor& like) {
  return added_up(members.to(like.options()), plate);
}

}  // namespace

void LeaveOneOutEstimate::add(const PlatedScalar& cost, c10::ArrayRef<Plate> mixed,
                              PlatedScalar& total, const at::Tensor& members) const {
  const auto* plate = std::ranges::find_if(
      choices, [&](const Plate& choice) { return std::ranges::count(mixed, choice) == 0; });
  TORCH_CHECK(!is_named || plate != choices.end(), "surrogate: LeaveOneOut on the draw '", draw,
              "' would be biased, because a cost lacks the plate ", choices[0],
              " or mixes it; leave the plate on each cost, expand() a cost that has it only from "
              "its mask, ",
              "and add a term that no draw affects, such as weight decay, to surrogate() yourself");
  TORCH_CHECK(!required || plate != choices.end(), "sample '", draw,
              "': LeaveOneOut would be biased, because a cost mixes the samples of the plate ",
              choices[0], "; leave that plate on the cost, or use MovingAverage or NoBaseline");
  if (plate == choices.end()) return;
  if (members.defined()) {
    const at::Tensor own = masked(cost.tensor(), members);
    const at::Tensor others = (count_of(members, *plate, own) - 1).clamp_min(1);
    return total.add(PlatedScalar((added_up(own, *plate) - own) / others), product_of_sizes(mixed));
  }
  PlatedScalar others = cost.sum_over(*plate);
  others.add(cost, -1);
  total.add(others, product_of_sizes(mixed) / static_cast<double>(plate->size() - 1));
}

at::Tensor LeaveOneOutEstimate::operator()(c10::ArrayRef<Credit> credits) const {
  PlatedScalar total;
  for (const Credit& credit : credits)
    add(PlatedScalar::constant(credit.cost), credit.mixed, total);
  return total.tensor();
}

at::Tensor StandardizedEstimate::operator()(c10::ArrayRef<Credit> /*credits*/) const {
  TORCH_CHECK(false, "Standardized: it is a baseline for ScoreFunction and Graph::score only; in ",
              "an estimator of your own, use LeaveOneOut");
}

at::Tensor StandardizedEstimate::advantage(const at::Tensor& cost,
                                           const at::Tensor& members) const {
  constexpr double kEpsilon = 1e-4;
  // Or the rounding of a mean of equal costs would be divided by that.
  const at::Tensor own = masked(wide(cost), members);
  const at::Tensor count =
      members.defined() ? count_of(members, over, own) : physical_of(own).new_full({}, over.size());
  const at::Tensor centred = masked(own - added_up(own, over) / count.clamp_min(1), members);
  const at::Tensor variance = added_up(centred.square(), over) / (count - 1).clamp_min(1);
  return (centred / (variance.sqrt() + kEpsilon)).to(cost.scalar_type());
}

}  // namespace aleator::internal
