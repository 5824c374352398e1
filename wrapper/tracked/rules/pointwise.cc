#include "aleator/wrapper/tracked/rules/pointwise.h"

#include <ATen/native/TypeProperties.h>
#include <absl/container/flat_hash_set.h>

namespace aleator::internal {
namespace {

// Elementwise, though torch does not tag them so. The in-place form of each counts too.
bool is_untagged_pointwise(std::string_view name) {
  static const absl::flat_hash_set<std::string_view> kNames = {
      // Copies, casts and aliases.
      "_conj", "_fw_primal", "_neg_view", "_to_copy", "_unpack_dual", "alias", "conj", "contiguous",
      "copy", "detach", "fill", "imag", "lift_fresh", "real", "resolve_conj", "resolve_neg", "to",
      "zero", "empty_like", "full_like", "ones_like", "zeros_like",
      // Random: broadcasting gives every sample its own noise.
      "_standard_gamma", "alpha_dropout", "bernoulli", "cauchy", "dropout", "exponential",
      "geometric", "log_normal", "native_dropout", "normal", "poisson", "rand_like", "randint_like",
      "randn_like", "random", "uniform",
      // Arithmetic and logic.
      "__and__", "__iand__", "__ior__", "__ixor__", "__or__", "__xor__", "add", "clamp",
      "clamp_max", "clamp_min", "div", "divide", "floor_divide", "isclose", "isfinite", "isinf",
      "isnan", "masked_fill", "mul", "multiply", "negative", "rsub", "sub", "subtract",
      "true_divide", "where",
      // Activations.
      "celu", "elu", "gelu", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "log_sigmoid",
      "mish", "relu6", "selu", "softplus", "special_expit", "special_gammaln", "special_xlog1py",
      "special_xlogy", "threshold"};
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  return kNames.contains(name);
}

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

// A 0-dim sample has little say in type promotion, but its stacked tensor has a full one. Where
// that would change the common dtype, returns the dtype for one sample.
std::optional<at::ScalarType> corrected_dtype(const PlatedCall& call) {
  at::native::ResultTypeState sample;
  at::native::ResultTypeState stacked;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    sample = at::native::update_result_type_state(tensor, sample);
    stacked = at::native::update_result_type_state(stacked_of(tensor), stacked);
  });
  const at::ScalarType dtype = at::native::result_type(sample);
  return dtype == at::native::result_type(stacked) ? std::nullopt : std::optional(dtype);
}

}  // namespace

bool is_pointwise(const PlatedCall& call) {
  return (call.has_tag(at::Tag::pointwise) || is_untagged_pointwise(aten_name(call))) &&
         !has_odd_argument(call) && !asks_for_channels_last(call);
}

std::optional<Values> pointwise_arguments(const PlatedCall& call) {
  int64_t rank = 0;
  bool any_plated_scalar = false;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    rank = std::max(rank, tensor.dim());
    any_plated_scalar |= is_plated_scalar(tensor);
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
  return map_tensors(call.arguments(), [&](const at::Tensor& tensor) {
    at::Tensor view = aligned(tensor, call.plates(), rank);
    const bool cast = dtype && is_plated_scalar(tensor) && tensor.scalar_type() != at::kBool;
    return cast ? view.to(*dtype) : view;
  });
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
