#include "aleator/dispatch/internal/operators.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/flat_hash_map.h>

namespace aleator::internal {
namespace {

struct TraitRow {
  bool OperatorTraits::* trait;
  // Without "aten::", each between spaces.
  std::string_view names;
};

// What torch's tags and schemas leave out.
constexpr TraitRow kTraitTable[] = {
    {&OperatorTraits::pointwise,
     // Copies, casts and aliases.
     " _conj _fw_primal _neg_view _to_copy _unpack_dual alias conj contiguous copy detach fill imag"
     " lift_fresh real resolve_conj resolve_neg to zero empty_like full_like ones_like zeros_like"
     // Random: broadcasting gives every element its own noise.
     " _standard_gamma alpha_dropout bernoulli binomial cauchy dropout exponential geometric"
     " log_normal native_dropout normal poisson rand_like randint_like randn_like random uniform"
     // Arithmetic and logic.
     " __and__ __iand__ __ior__ __ixor__ __or__ __xor__ add clamp clamp_max clamp_min div divide"
     " floor_divide isclose isfinite isinf isnan masked_fill mul multiply negative rsub sub"
     " subtract true_divide where"
     // Activations.
     " celu elu gelu hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish relu6 selu softplus"
     " special_expit special_gammaln special_xlog1py special_xlogy threshold "},
    {&OperatorTraits::sampler,
     " _sample_dirichlet _standard_gamma bernoulli binomial cauchy exponential geometric log_normal"
     " multinomial normal normal_functional poisson rand rand_like randint randint_like randn"
     " randn_like random randperm uniform "},
    {&OperatorTraits::takes_parameters,
     " _sample_dirichlet _standard_gamma bernoulli binomial multinomial normal poisson "},
    {&OperatorTraits::draws_integers,
     " bernoulli binomial geometric multinomial poisson randint randint_like random randperm "},
    {&OperatorTraits::uninitialized,
     " empty empty_like empty_permuted empty_strided new_empty new_empty_strided "},
    {&OperatorTraits::reads_only_metadata,
     " _debug_has_internal_overlap _fused_sdp_choice _has_same_storage_numel _is_zerotensor"
     " _use_cudnn_ctc_loss _version cudnn_is_acceptable dense_dim dim is_coalesced is_complex"
     " is_conj is_contiguous is_distributed is_floating_point is_inference is_neg is_pinned"
     " is_same_size is_set_to is_signed numel result_type size sparse_dim storage_offset stride"
     " sym_is_contiguous sym_numel sym_size sym_storage_offset sym_stride "},
    {&OperatorTraits::checks_argument, " _is_all_true _is_any_true "},
    {&OperatorTraits::shape_follows_data,
     " _pack_padded_sequence _pad_packed_sequence argwhere index masked_select nonzero_numpy"
     " repeat_interleave tensor_split where "},
    {&OperatorTraits::piecewise_constant,
     " bernoulli binomial ceil eq fix floor floor_divide ge greater greater_equal gt heaviside"
     " histc histogram le less less_equal logical_and logical_not logical_or logical_xor lt ne"
     " normal not_equal poisson round sgn sign special_round trunc "},
    {&OperatorTraits::stops_gradient, " detach "},
    {&OperatorTraits::takes_sign, " copysign "},
    {&OperatorTraits::takes_form, " expand_as reshape_as resize_as to type_as view_as "},
};

std::string_view without_aten(std::string_view name) {
  constexpr std::string_view kPrefix = "aten::";
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : std::string_view();
}

OperatorTraits look_up_traits(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const auto is_tensor = [](const c10::Argument& result) { return is_tensor_type(*result.type()); };
  OperatorTraits traits{.random = op.hasTag(at::Tag::nondeterministic_seeded) ||
                                  schema.argumentIndexWithName("generator").has_value(),
                        .pointwise = op.hasTag(at::Tag::pointwise),
                        .writes = schema.is_mutable() ||
                                  std::ranges::any_of(schema.arguments(), is_running_statistic),
                        .changes_view = op.hasTag(at::Tag::inplace_view),
                        .returns_only_tensors = std::ranges::all_of(schema.returns(), is_tensor),
                        .shape_follows_data = op.hasTag(at::Tag::dynamic_output_shape)};
  std::string_view name = without_aten(schema.name());
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  traits.is_factory = schema.argumentIndexWithName("pin_memory").has_value();
  traits.copies_form = name.ends_with("_like") || name.starts_with("new_");
  const c10::AliasInfo* alias =
      schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  traits.views = alias != nullptr && !alias->isWrite();
  const std::string word = c10::str(" ", name, " ");
  for (const TraitRow& row : kTraitTable) {
    traits.*row.trait |= row.names.find(word) != std::string_view::npos;
  }
  return traits;
}

}  // namespace

OperatorTraits traits_of(const c10::OperatorHandle& op) {
  // Another library's operator can be unregistered, and its address reused.
  if (without_aten(op.schema().name()).empty()) return look_up_traits(op);
  thread_local ska::flat_hash_map<const c10::FunctionSchema*, OperatorTraits> known;
  const auto found = known.find(&op.schema());
  return found != known.end() ? found->second : known[&op.schema()] = look_up_traits(op);
}

bool is_piecewise_constant(const Call& call) {
  if (aten_name(call) == "angle") return !call.arguments()[0].toTensor().is_complex();
  const c10::IValue* rounding = argument_named(call, "rounding_mode");
  return traits_of(call.op()).piecewise_constant || (rounding != nullptr && !rounding->isNone());
}

std::string_view aten_name(const Call& call) { return without_aten(call.name()); }

const c10::IValue* argument_named(const Call& call, std::string_view name) {
  const std::optional<int> index = call.schema().argumentIndexWithName(name);
  return index ? &call.arguments()[*index] : nullptr;
}

std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for_each_tensor(values, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

bool is_tensor_type(const c10::Type& type) {
  const auto parts = type.containedTypes();
  return type.kind() == c10::TypeKind::TensorType ||
         (parts.size() == 1 && is_tensor_type(*parts[0]));
}

bool is_running_statistic(const c10::Argument& argument) {
  return argument.name() == "running_mean" || argument.name() == "running_var";
}

bool changes(const Call& call, size_t argument) {
  if (call.writes(argument)) return true;
  if (!is_running_statistic(call.schema().arguments()[argument])) return false;
  const c10::IValue* training = argument_named(call, "training");
  if (training == nullptr) training = argument_named(call, "use_input_stats");
  return training != nullptr ? training->toBool() : call.name() == "aten::batch_norm_update_stats";
}

std::vector<at::Tensor> targets_of(const Call& call) {
  std::vector<at::Tensor> targets;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    if (!changes(call, i)) continue;
    for_each_tensor(call.arguments()[i], [&](const at::Tensor& t) { targets.push_back(t); });
  }
  return targets;
}

c10::SmallVector<size_t, 2> sampler_parameters(const Call& call) {
  if (!traits_of(call.op()).takes_parameters) return {};
  // Beside a `p` or a `mean`, `self` gives only the shape.
  const bool has_others =
      argument_named(call, "p") != nullptr || argument_named(call, "mean") != nullptr;
  c10::SmallVector<size_t, 2> places;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    const bool is_shape = has_others && call.schema().arguments()[i].name() == "self";
    if (call.arguments()[i].isTensor() && !call.writes(i) && !is_shape) places.push_back(i);
  }
  return places;
}

std::vector<at::Tensor> shape_deciders(const Call& call) {
  if (!traits_of(call.op()).shape_follows_data) return {};
  const std::string_view name = aten_name(call);
  if (name == "index") {
    std::vector<at::Tensor> masks = tensors_in(call.arguments()[1]);
    std::erase_if(masks, [](const at::Tensor& index) {
      return index.scalar_type() != at::kBool && index.scalar_type() != at::kByte;
    });
    return masks;
  }
  if (name == "repeat_interleave") {
    const bool sized = !argument_named(call, "output_size")->isNone();
    return sized ? std::vector<at::Tensor>() : tensors_in(*argument_named(call, "repeats"));
  }
  if (name == "masked_select" || name == "tensor_split" || name == "_pack_padded_sequence" ||
      name == "_pad_packed_sequence") {
    return tensors_in(call.arguments()[1]);
  }
  const bool fixed = (name == "one_hot" && call.arguments()[1].toInt() != -1) ||
                     (name == "where" && call.arguments().size() > 1);
  return fixed ? std::vector<at::Tensor>() : tensors_in(call.arguments());
}

}  // namespace aleator::internal
