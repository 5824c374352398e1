#include "aleator/wrapper/tracked/control_flow.h"

#include <absl/container/flat_hash_set.h>

namespace aleator::internal {
namespace {

using Names = absl::flat_hash_set<std::string_view>;

bool is_tensor_type(const c10::Type& type) {
  const auto parts = type.containedTypes();
  return type.kind() == c10::TypeKind::TensorType ||
         (parts.size() == 1 && is_tensor_type(*parts[0]));
}

bool returns_only_tensors(const PlatedCall& call) {
  return std::ranges::all_of(call.schema().returns(), [](const c10::Argument& result) {
    return is_tensor_type(*result.type());
  });
}

// Their results other than tensors say nothing about the values.
bool reads_no_value(const PlatedCall& call) {
  // clang-format off
  static const Names kNames = {
      "_debug_has_internal_overlap", "_fused_sdp_choice", "_has_same_storage_numel",
      "_is_zerotensor", "_use_cudnn_ctc_loss", "_version", "cudnn_is_acceptable", "dense_dim",
      "dim", "is_coalesced", "is_complex", "is_conj", "is_contiguous", "is_distributed",
      "is_floating_point", "is_inference", "is_neg", "is_pinned", "is_same_size", "is_set_to",
      "is_signed", "numel", "result_type", "size", "sparse_dim", "storage_offset", "stride",
      "sym_is_contiguous", "sym_numel", "sym_size", "sym_storage_offset", "sym_stride"};
  // clang-format on
  return kNames.contains(aten_name(call));
}

// The tensors whose values decide the shape of the result.
std::vector<at::Tensor> shape_deciders(const PlatedCall& call) {
  // torch tags the operators that these decompose into, but not these.
  static const Names kComposites = {"aten::argwhere", "aten::nonzero_numpy"};
  const std::string& name = call.name();
  if (name == "aten::index") {
    std::vector<at::Tensor> masks = tensors_in(call.arguments()[1]);
    std::erase_if(masks, [](const at::Tensor& index) {
      return index.scalar_type() != at::kBool && index.scalar_type() != at::kByte;
    });
    return masks;
  }
  if (name == "aten::repeat_interleave") {
    const bool sized = !call.named("output_size")->isNone();
    return sized ? std::vector<at::Tensor>() : tensors_in(*call.named("repeats"));
  }
  if (name == "aten::masked_select" || name == "aten::tensor_split" ||
      name == "aten::_pack_padded_sequence" || name == "aten::_pad_packed_sequence") {
    return tensors_in(call.arguments()[1]);
  }
  if (name == "aten::one_hot" && call.arguments()[1].toInt() != -1) return {};
  const bool varies = call.has_tag(at::Tag::dynamic_output_shape) || kComposites.contains(name) ||
                      (name == "aten::where" && call.arguments().size() == 1);
  return varies ? tensors_in(call.arguments()) : std::vector<at::Tensor>();
}

}  // namespace

std::optional<Values> run_query(const PlatedCall& call) {
  // torch's own argument checks ask these of all samples at once, and only ever throw on the
  // answer.
  if (call.name() == "aten::_is_all_true" || call.name() == "aten::_is_any_true") {
    return call.run(call.stacked_arguments());
  }
  if (returns_only_tensors(call)) return std::nullopt;
  if (reads_no_value(call)) return call.run(call.sample_arguments());
  if (!call.plates().empty()) {
    call.refuse(
        "there is one value for each sample, so no single one to read",
        "branch with where(); look up with index_select or table[z] (in C++, table.index({z})); "
        "reduce the plate with mean(); or read every sample with unwrap()");
  }
  call.dependence().report_read();
  return std::nullopt;
}

void report_shape_read(const PlatedCall& call) {
  if (!call.dependence().has_owner()) return;
  for (const at::Tensor& decider : shape_deciders(call)) {
    Dependence dependence = dependence_of(decider);
    for (const Plate& plate : plates_of(decider)) dependence.mix(plate.id());
    dependence.report_read();
  }
}

}  // namespace aleator::internal
