#include "aleator/stochastic/internal/elimination/eliminate.h"

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <ranges>
#include <span>

#include "aleator/dispatch/internal/host.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {
namespace {

void make_alike(std::vector<Factor>& factors) {
  at::Device device = at::kCPU;
  at::ScalarType dtype = at::kFloat;
  for (const Factor& factor : factors) {
    if (device.is_cpu()) device = factor.table.device();
    if (!factor.target) dtype = c10::promoteTypes(dtype, factor.table.scalar_type());
  }
  for (Factor& factor : factors) {
    const at::ScalarType wanted = factor.target ? at::kLong : dtype;
    if (factor.table.device() == device && factor.table.scalar_type() == wanted) continue;
    factor = {factor.table.to(device, wanted), factor.plates, factor.target};
  }
}

}  // namespace

Factor product_along(const Factor& factor, const PlateSet& data, std::string_view operation) {
  at::Tensor t = factor.tensor();
  for (const Plate& plate : std::views::reverse(data)) {
    if (!factor.plates.contains(plate)) continue;
    TORCH_CHECK(plate.total().value_or(plate.size()) == plate.size(), operation,
                ": the data of the minibatch ", plate,
                " share a marginalized draw or a filter, and the ",
                "logarithm of a sum over that would be biased; use all the data; give each datum ",
                "its own draws, with plates; or draw from a guide, with Enumerate, and use elbo");
    t = is_weighted(plate) ? weighted_mean(t, plate, operation)
                           : reduce(t, plate, operation, &sum_along);
  }
  return Factor::of(t);
}

Elimination eliminate(std::vector<Factor> factors, const Query& query, bool keeps_steps) {
  std::vector<PlannedStep> steps = plan(factors, query);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  make_alike(factors);
  const size_t given = factors.size();
  Elimination done;
  for (PlannedStep& step : steps) {
    host.check_interrupt();
    std::vector<Factor> inputs;
    for (const size_t number : step.inputs) {
      Factor& input = inputs.emplace_back(std::exchange(factors[number], {}));
      if (keeps_steps && number >= given) done.steps[number - given].consumer = done.steps.size();
      if (!query.is_data) continue;
      const PlateSet data = input.plates.where(query.is_data).without(step.data);
      if (data.empty()) continue;
      done.joined.add(data, query.operation);
      input = product_along(input, data, query.operation);
    }
    const size_t known = done.rest.size();
    const Factor result = contract(inputs, step.gone, query.semiring, done.rest);
    // Each datum has its own result and shifts, even where they are all equal.
    for (Factor& shift : std::span(done.rest).subspan(known)) shift = shift.spread_over(step.data);
    factors.push_back(result.spread_over(step.data));
    if (keeps_steps) done.steps.push_back({std::move(inputs), std::move(step), factors.back()});
  }
  for (Factor& factor : factors) {
    if (factor.table.defined()) done.rest.push_back(std::move(factor));
  }
  return done;
}

}  // namespace aleator::internal
