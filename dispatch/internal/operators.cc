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
    {&OperatorTraits::takes_any_values,
     " _log_softmax _softmax addmm all amax amin any argmax argmin bmm cat constant_pad_nd"
     " convolution cumsum flip log_sigmoid_forward logsumexp max mean min mm stack sum "},
    {&OperatorTraits::asserts, " _assert_async binary_cross_entropy "},
    {&OperatorTraits::divides, " div floor_divide fmod remainder "},
    {&OperatorTraits::shape_follows_data,
     " _pack_padded_sequence _pad_packed_sequence argwhere index masked_select nonzero_numpy"
     " repeat_interleave tensor_split where "},
    {&OperatorTraits::piecewise_constant,
     " bernoulli binomial ceil eq fix floor floor_divide ge greater greater_equal gt heaviside"
     " histc histogram le less less_equal logical_and logical_not logical_or logical_xor lt ne"
     " normal not_equal poisson round sgn sign special_round trunc "},
    {&OperatorTraits::jumps,
     " allclose angle arctan2 atan2 ceil copysign fix floor floor_divide fmod frac frexp ge "
     "greater "
     "greater_equal gt hardshrink heaviside histc histogram histogramdd isclose le less less_equal "
     "lt "
     "remainder round sgn sign signbit special_round threshold trunc _unique _unique2 unique_dim "},
    {&OperatorTraits::tests_equality,
     " all any argwhere count_nonzero eq equal isin logical_and logical_not "
     "logical_or logical_xor ne nonzero nonzero_numpy nonzero_static not_equal "},
    {&OperatorTraits::classifies, " isfinite isinf isnan isneginf isposinf isreal "},
    {&OperatorTraits::has_kink,
     " abs absolute adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d amax amin aminmax "
     "clamp clamp_max clamp_min clip copysign cosine_embedding_loss cummax cummin fmax fmin "
     "fractional_max_pool2d fractional_max_pool3d grid_sampler grid_sampler_2d grid_sampler_3d "
     "hardsigmoid hardswish hardtanh "
     "hinge_embedding_loss kthvalue l1_loss leaky_relu margin_ranking_loss max max_pool1d "
     "max_pool1d_with_indices max_pool2d max_pool2d_with_indices max_pool3d "
     "max_pool3d_with_indices maximum median min minimum mode msort multi_margin_loss "
     "multilabel_margin_loss nanmedian nanquantile nuclear_norm prelu quantile relu relu6 renorm "
     "rnn_relu "
     "rnn_relu_cell rrelu selu softshrink sort special_i0e threshold topk triplet_margin_loss "},
    {&OperatorTraits::may_have_kink,
     " cdist dist embedding_bag index_reduce linalg_matrix_norm linalg_norm linalg_vector_norm "
     "norm pairwise_distance pdist scatter_reduce segment_reduce "},
    {&OperatorTraits::looks_up, " embedding gather index index_select take take_along_dim "},
    {&OperatorTraits::stops_gradient, " detach "},
    {&OperatorTraits::takes_sign, " copysign "},
    {&OperatorTraits::takes_form, " expand_as reshape_as resize_as to type_as view_as "},
};

// Modes of `embedding_bag` and of `grid_sampler`.
constexpr int64_t kBagOfMaxima = 2;
constexpr int64_t kNearest = 1;

// The order of a norm, or null.
const c10::IValue* order_of(const Call& call) {
  const c10::IValue* order = argument_named(call, "ord");
  return order != nullptr ? order : argument_named(call, "p");
}

std::string_view without_aten(std::string_view name) {
  // Where one of Aleator's operators has the name of one of torch's, it has its traits too.
  for (const std::string_view prefix : {"aten::", "aleator::"}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return {};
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

bool is_built_in(std::string_view name) { return !without_aten(name).empty(); }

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

bool jumps(const Call& call) {
  if (aten_name(call).starts_with("threshold")) {
    const c10::IValue* value = argument_named(call, "value");
    return value != nullptr &&
           value->toScalar().toDouble() != argument_named(call, "threshold")->toScalar().toDouble();
  }
  if (aten_name(call).starts_with("grid_sampler")) {
    return argument_named(call, "interpolation_mode")->toInt() == kNearest &&
           argument_named(call, "grid")->toTensor().requires_grad();
  }
  // Stirling's term sets in at a target of 1, and not from 0.
  if (aten_name(call) == "poisson_nll_loss")
    return argument_named(call, "full")->toBool() &&
           argument_named(call, "target")->toTensor().requires_grad();
  const OperatorTraits traits = traits_of(call.op());
  const c10::IValue* order = traits.may_have_kink ? order_of(call) : nullptr;
  const bool counts = order != nullptr && order->isScalar() && order->toScalar().toDouble() == 0;
  const c10::IValue* rounding = argument_named(call, "rounding_mode");
  return traits.jumps || counts || (rounding != nullptr && !rounding->isNone());
}

bool has_kink(const Call& call) {
  if (traits_of(call.op()).has_kink) return true;
  if (!traits_of(call.op()).may_have_kink) return false;
  if (const c10::IValue* reduce = argument_named(call, "reduce"); reduce && reduce->isString())
    return reduce->toStringView().ends_with("max") || reduce->toStringView().ends_with("min");
  if (const c10::IValue* mode = argument_named(call, "mode")) return mode->toInt() == kBagOfMaxima;
  const c10::IValue* order = order_of(call);
  if (order != nullptr && order->isString()) return order->toStringView() == "nuc";
  if (order == nullptr || !order->isScalar()) return false;
  const double p = std::abs(order->toScalar().toDouble());
  return p <= 1 || std::isinf(p) || aten_name(call) == "linalg_matrix_norm";
}

int direction_of_comparison(const Call& call) {
  const std::string_view name = aten_name(call);
  const bool is_greater =
      name == "gt" || name == "ge" || name == "greater" || name == "greater_equal";
  const bool is_less = name == "lt" || name == "le" || name == "less" || name == "less_equal";
  return (!is_greater && !is_less) || call.schema().is_mutable() ? 0 : is_greater ? 1 : -1;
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
