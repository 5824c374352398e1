#include "aleator/wrapper/tracked/control_flow.h"

#include <absl/container/flat_hash_set.h>

namespace aleator::internal {
namespace {

// Their results other than tensors say nothing about the values.
bool reads_no_value(const PlatedCall& call) {
  // clang-format off
  static const absl::flat_hash_set<std::string_view> kNames = {
      "_debug_has_internal_overlap", "_fused_sdp_choice", "_has_same_storage_numel",
      "_is_zerotensor", "_use_cudnn_ctc_loss", "_version", "cudnn_is_acceptable", "dense_dim",
      "dim", "is_coalesced", "is_complex", "is_conj", "is_contiguous", "is_distributed",
      "is_floating_point", "is_inference", "is_neg", "is_pinned", "is_same_size", "is_set_to",
      "is_signed", "numel", "result_type", "size", "sparse_dim", "storage_offset", "stride",
      "sym_is_contiguous", "sym_numel", "sym_size", "sym_storage_offset", "sym_stride"};
  // clang-format on
  return kNames.contains(aten_name(call));
}

// libtorch's attention asks whether its query, key and value are equal, to choose a faster way.
bool is_foregone_equal(const PlatedCall& call) {
  if (call.name() != "aten::equal") return false;
  const at::Tensor& stacked = stacked_of(call.tensor(0));
  return call.tensor(0).sizes() != call.tensor(1).sizes() ||
         (call.tensor(0).is_same(call.tensor(1)) && stacked.equal(stacked));
}

}  // namespace

std::optional<Values> run_query(const PlatedCall& call) {
  // torch's own argument checks ask these of all samples at once, and only ever throw on the
  // answer.
  if (call.name() == "aten::_is_all_true" || call.name() == "aten::_is_any_true") {
    return call.run(call.stacked_arguments());
  }
  if (returns_only_tensors(call)) return std::nullopt;
  if (reads_no_value(call) || is_foregone_equal(call)) return call.run(call.sample_arguments());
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
