#include "aleator/wrapper/tracked/interface/independent_noise.h"

#include <ATen/ops/stack.h>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

at::Tensor IndependentNoise::with_plates(const at::Tensor& tensor, const Call& call) const {
  PlateSet all = plates_of(tensor);
  all.add_newest(plates_, call.name());
  if (all == plates_of(tensor)) return tensor;
  return make_tracked(spread(follow(tensor, all), all).clone(at::MemoryFormat::Contiguous), all,
                      dependence_of(tensor));
}

Values IndependentNoise::run_factory(const Call& call) const {
  const PlateSet plates = plates_.where(std::not_fn(&shares_noise));
  const std::optional<int> size = call.schema().argumentIndexWithName("size");
  if (!size) {
    // As for `randperm`.
    std::vector<at::Tensor> samples(std::max<size_t>(1, static_cast<size_t>(plates.count())));
    for (at::Tensor& sample : samples) sample = call.run()[0].toTensor();
    const at::Tensor all = at::stack(samples).slice(0, 0, static_cast<int64_t>(plates.count()));
    return {make_tracked(all.reshape(plates.sizes(samples[0].sizes())), plates, {})};
  }
  Values arguments = call.arguments().vec();
  arguments[*size] = at::IntArrayRef(plates.sizes(arguments[*size].toDimVector()));
  return {make_tracked(call.run(std::move(arguments))[0].toTensor(), plates, {})};
}

Values IndependentNoise::handle(const Call& call) {
  const OperatorTraits traits = traits_of(call.op());
  // An empty tensor is about to be filled, and then it is too late to give it plates. One with
  // strides of its own choosing could not keep them.
  if (traits.uninitialized && !argument_named(call, "stride") &&
      !argument_named(call, "physical_layout")) {
    const at::Tensor empty = call.run()[0].toTensor();
    PlateSet all = plates_of(empty);
    all.add_newest(plates_, call.name());
    if (all == plates_of(empty)) return {empty};
    return {make_tracked(physical_of(empty).new_empty(all.sizes(empty.sizes())), all,
                         dependence_of(empty))};
  }
  if (!traits.random) return call.run();

  const std::vector<at::Tensor> inputs = tensors_in(call.arguments());
  if (inputs.empty()) return run_factory(call);
  const at::Tensor first = with_plates(inputs[0], call);
  if (!call.schema().is_mutable()) {
    return call.run(map_tensors(call.arguments(), [&](const at::Tensor& tensor) {
      return tensor.is_same(inputs[0]) ? first : tensor;
    }));
  }
  // Grows the target, or throws if it cannot.
  if (!first.is_same(inputs[0])) inputs[0].copy_(first);
  return call.run();
}

}  // namespace aleator::internal
