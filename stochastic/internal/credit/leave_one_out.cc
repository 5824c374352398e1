#include "aleator/stochastic/internal/credit/leave_one_out.h"

namespace aleator::internal {

void LeaveOneOutEstimate::add(const PlatedScalar& cost, c10::ArrayRef<Plate> mixed,
                              PlatedScalar& total) const {
  const auto* plate = std::ranges::find_if(
      choices, [&](const Plate& choice) { return std::ranges::count(mixed, choice) == 0; });
  TORCH_CHECK(!required || plate != choices.end(), "sample '", draw,
              "': LeaveOneOut would be biased, because a cost mixes the samples of the plate ",
              choices[0], "; leave that plate on the cost, or use MovingAverage or NoBaseline");
  if (plate == choices.end()) return;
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

}  // namespace aleator::internal
