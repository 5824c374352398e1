#include "aleator/wrapper/tracked/internal/batching/rules/pointwise.h"

#include <ATen/native/TypeProperties.h>

namespace aleator::internal {
namespace {

// The tensor arguments that give only a dtype or must have no dimension do not broadcast.
bool has_odd_argument(const PlatedCall& call) {
  const std::string_view name = aten_name(call);
  const std::string& overload = call.schema().overload_name();
  if (name == "where") return call.arguments().size() == 1;
  if (name == "to") return overload == "other";
  if (name.starts_with("fill") || name.starts_with("masked_fill") || name == "randint_like") {
    return overload.starts_with("Tensor");
  }
  return false;
}

bool asks_for_channels_last(const PlatedCall& call) {
  const c10::IValue* format = call.named("memory_format");
  return format != nullptr && !format->isNone() &&
         format->toMemoryFormat() != at::MemoryFormat::Contiguous &&
         format->toMemoryFormat() != at::MemoryFormat::Preserve;
}

bool is_plated_scalar(const at::Tensor& tensor) {
  return tensor.dim() == 0 && !plates_of(tensor).empty();
}

// The others take a tensor only for its device or dtype, or are there to move one.
bool mixes_devices(const PlatedCall& call) {
  return !call.traits().takes_form && !call.traits().is_factory &&
         !aten_name(call).starts_with("copy");
}

// A 0-dim sample has little say in type promotion, but its physical tensor has a full one. Where
// that would change the common dtype, returns the dtype for one sample.
std::optional<at::ScalarType> corrected_dtype(const PlatedCall& call) {
  at::native::ResultTypeState sample;
  at::native::ResultTypeState physical;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    sample = at::native::update_result_type_state(tensor, sample);
    physical = at::native::update_result_type_state(physical_of(tensor), physical);
  });
  const at::ScalarType dtype = at::native::result_type(sample);
  return dtype == at::native::result_type(physical) ? std::nullopt : std::optional(dtype);
}

}  // namespace

bool is_pointwise(const PlatedCall& call) {
  return call.traits().pointwise && !has_odd_argument(call) && !asks_for_channels_last(call);
}

std::optional<Values> pointwise_arguments(const PlatedCall& call) {
  int64_t rank = 0;
  bool any_plated_scalar = false;
  at::Device device = at::kCPU;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    rank = std::max(rank, tensor.dim());
    any_plated_scalar |= is_plated_scalar(tensor);
    if (!tensor.is_cpu()) device = tensor.device();
  });
  // A target does not broadcast, nor do the probabilities of `bernoulli(self, p)` broadcast `self`.
  const bool in_place = call.writes(0);
  if (in_place && rank > call.tensor(0).dim()) return std::nullopt;
  if (aten_name(call) == "bernoulli" && !call.only_plated(0)) return std::nullopt;

  std::optional<at::ScalarType> dtype;
  if (any_plated_scalar && !in_place && !aten_name(call).starts_with("copy")) {
    dtype = corrected_dtype(call);
  }
  // For narrower types, torch works with more of a scalar's range than a cast would leave.
  if (dtype && *dtype != at::kFloat && *dtype != at::kDouble && *dtype != at::kLong) {
    return std::nullopt;
  }
  Values arguments = map_tensors(call.arguments(), [&](const at::Tensor& tensor) {
    at::Tensor view = aligned(tensor, call.plates(), rank);
    // One sample is a scalar, which may meet a device's tensor. All of them are not.
    const bool is_target = in_place && tensor.is_same(call.tensor(0));
    if (!device.is_cpu() && tensor.is_cpu() && is_plated_scalar(tensor) && !is_target &&
        mixes_devices(call))
      view = view.to(device);
    const bool cast = dtype && is_plated_scalar(tensor) && tensor.scalar_type() != at::kBool;
    return cast ? view.to(*dtype) : view;
  });
  // Older torches cannot differentiate `clamp` where a bound has more elements than the input.
  // And `binomial` draws once for each count.
  if ((aten_name(call) == "binomial" || (aten_name(call) == "clamp" && call.tensor(0).dim() > 0)) &&
      !call.only_plated(0)) {
    c10::DimVector sizes(rank - call.tensor(0).dim(), 1);
    sizes.append(call.tensor(0).sizes().begin(), call.tensor(0).sizes().end());
    arguments[0] = arguments[0].toTensor().expand(call.plates().sizes(sizes));
  }
  return arguments;
}

std::optional<Values> run_pointwise(const PlatedCall& call) {
  std::optional<Values> arguments = pointwise_arguments(call);
  if (!arguments) return std::nullopt;
  Values results = call.run(std::move(*arguments));
  const c10::DimVector leading = call.plates().sizes();
  bool has_plates = true;
  for_each_tensor(results, [&](const at::Tensor& result) {
    has_plates = has_plates && result.sizes().size() >= leading.size() &&
                 result.sizes().slice(0, leading.size()) == at::IntArrayRef(leading);
  });
  return has_plates ? std::optional(std::move(results)) : std::nullopt;
}

}  // namespace aleator::internal
