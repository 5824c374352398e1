#include "aleator/wrapper/tracked/internal/call/control_flow.h"

namespace aleator::internal {
namespace {

// libtorch's attention asks whether its query, key and value are equal, to choose a faster way.
bool is_foregone_equal(const PlatedCall& call) {
  if (call.name() != "aten::equal") return false;
  const at::Tensor& physical = physical_of(call.tensor(0));
  return call.tensor(0).sizes() != call.tensor(1).sizes() ||
         (call.tensor(0).is_same(call.tensor(1)) && physical.equal(physical));
}

}  // namespace

std::optional<Values> run_query(const PlatedCall& call) {
  // Asked of all samples at once.
  if (call.traits().checks_argument) return call.run(call.physical_arguments());
  if (call.traits().returns_only_tensors) return std::nullopt;
  if (call.traits().reads_only_metadata || is_foregone_equal(call)) {
    return call.run(call.sample_arguments());
  }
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
    for (const Plate& plate : plates_of(decider)) dependence.mix(plate);
    dependence.report_read();
  }
}

}  // namespace aleator::internal
