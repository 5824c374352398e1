#include "aleator/wrapper/tracked/internal/call/control_flow.h"

#include <ATen/ops/empty_strided.h>

#include "aleator/dispatch/internal/hidden_samples.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
#include "aleator/wrapper/tracked/interface/link.h"

namespace aleator::internal {
namespace {

// libtorch's attention asks whether its query, key and value are equal, to choose a faster way.
bool is_foregone_equal(const PlatedCall& call) {
  if (call.name() != "aten::equal") return false;
  const at::Tensor& physical = physical_of(call.tensor(0));
  return call.tensor(0).sizes() != call.tensor(1).sizes() ||
         (call.tensor(0).is_same(call.tensor(1)) && physical.equal(physical));
}

// A query and a key of one shape. If they are equal in any sample the call is refused, so the
// answer is always false, and like a check of arguments it adds no dependence.
bool differs_in_every_sample(const PlatedCall& call) {
  if (call.name() != "aten::equal" || call.plates().empty()) return false;
  const at::Tensor& a = call.tensor(0);
  const at::Tensor same = spread(a, call.plates()).eq(spread(call.tensor(1), call.plates()));
  return !same.reshape(call.plates().sizes(a.numel())).all(-1)._is_any_true().item<bool>();
}

}  // namespace

std::optional<Values> run_query(const PlatedCall& call) {
  // Asked of all samples at once.
  if (call.traits().checks_argument) {
    Values arguments = call.physical_arguments();
    if (!checks_may_fail && call.name() == "aten::_is_all_true" && HiddenSamples::any())
      arguments[0] = physical_of(HiddenSamples::excusing(without_dependence(call.tensor(0))));
    Values answer = call.run(std::move(arguments));
    if (!checks_may_fail && call.dependence().has_owner() &&
        answer[0].toTensor().item<bool>() != (call.name() == "aten::_is_all_true")) {
      call.dependence().report_failure();
    }
    return answer;
  }
  if (call.traits().returns_only_tensors) return std::nullopt;
  if (call.traits().reads_only_metadata || is_foregone_equal(call)) {
    return call.run(call.sample_arguments());
  }
  if (differs_in_every_sample(call)) return Values{false};
  check_links(Link::Use::kRead, call.plates(), call.name());
  if (!call.plates().empty()) {
    call.refuse(
        "there is one value for each sample, so no single one to read",
        "branch with where(); look up with index_select or table[z] (in C++, table.index({z})); "
        "reduce the plate with mean(); run other code under deterministic(), or stateful() if it "
        "has memory; or log with average() or unwrap()");
  }
  if (call.traits().tests_equality) {
    Dependence dependence = call.dependence();
    dependence.cut();
    dependence.report_read();
  } else {
    report_read(call.name(), tensors_in(call.arguments()));
  }
  return std::nullopt;
}

void report_failure(const Call& call) {
  Dependence dependence;
  for_each_tensor(call.arguments(), [&](const at::Tensor& t) { dependence.add(dependence_of(t)); });
  if (!dependence.has_owner()) return;
  try {
    call.run(map_tensors(call.arguments(), [](const at::Tensor& t) {
      return t.unsafeGetTensorImpl()->is_wrapped_number()
                 ? t
                 : at::empty_strided(t.sizes(), t.strides(), t.options().device(at::kMeta));
    }));
  } catch (const c10::NotImplementedError&) {  // NOLINT(bugprone-empty-catch): it needs the values.
  } catch (const std::exception&) {
    // The operator fails on meta tensors too, so its error says nothing of the values.
    return;
  }
  dependence.report_failure();
}

void report_shape_read(const PlatedCall& call) {
  if (!call.dependence().has_owner()) return;
  for (const at::Tensor& decider : shape_deciders(call)) {
    Dependence dependence = dependence_of(decider);
    dependence.add_jumps(call.dependence().jumps());
    if (dependence.varies()) dependence.cut();
    for (const Plate& plate : plates_of(decider)) dependence.mix(plate);
    dependence.report_read();
  }
}

}  // namespace aleator::internal
