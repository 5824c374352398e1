#include "aleator/wrapper/tracked/internal/call/shared_noise.h"

#include <ATen/ops/ones_like.h>

#include "aleator/wrapper/tracked/internal/tensor/lanes.h"
#include "aleator/wrapper/tracked/internal/tensor/physical.h"

namespace aleator::internal {
namespace {

// Whether its result is its first argument times noise.
bool is_dropout(const PlatedCall& call) {
  std::string_view name = aten_name(call);
  if (name.ends_with('_')) name.remove_suffix(1);
  return (name == "dropout" || name == "feature_dropout") && call.named("train")->toBool();
}

Values run_dropout(const PlatedCall& call) {
  const at::Tensor& input = call.tensor(0);
  Values arguments = call.arguments().vec();
  arguments[0] = at::ones_like(main_path(input));
  const at::Tensor noise = Call(call.op(), arguments).run()[0].toTensor();
  return {call.writes(0) ? input.mul_(noise) : input.mul(noise)};
}

// Tracked: where the sampler's parameters are those of the main path. Undefined for everywhere.
at::Tensor same_parameters(const PlatedCall& call, const Plate& lanes) {
  at::Tensor all;
  for (const size_t place : sampler_parameters(call)) {
    const at::Tensor& parameter = call.tensor(place);
    if (!plates_of(parameter).contains(lanes)) continue;
    const at::Tensor same =
        Tracked::make(agrees_with_main(parameter, lanes), plates_of(parameter), {});
    all = all.defined() ? all.logical_and(same) : same;
  }
  return all;
}

}  // namespace

Values run_sharing_noise(const PlatedCall& call, c10::function_ref<Values()> run) {
  if (is_dropout(call)) return run_dropout(call);
  if (!call.traits().sampler) return run();
  // Before a write can change them.
  c10::SmallVector<std::pair<Plate, at::Tensor>, 1> shared;
  for (const Plate& lanes : call.plates().where(&is_lanes))
    shared.emplace_back(lanes, same_parameters(call, lanes));
  Values results = run();
  const at::Tensor drawn = results[0].toTensor();
  const PlateSet& plates = plates_of(drawn);
  at::Tensor physical = physical_of(drawn);
  for (const auto& [lanes, same] : shared) {
    const at::Tensor main = physical.narrow(plates.position(lanes), 0, 1);
    physical = same.defined()
                   ? main.where(aligned(same, plates, drawn.dim()).to(drawn.device()), physical)
                   : main.expand(physical.sizes()).clone(at::MemoryFormat::Contiguous);
  }
  if (!call.schema().is_mutable()) return {fresh_result(physical, plates, dependence_of(drawn))};
  physical_of(drawn).copy_(physical);
  Tracked::of(drawn)->record_write({});
  return results;
}

}  // namespace aleator::internal
