// Where every boxed call on a tracked tensor arrives.
#include "aleator/wrapper/tracked/control_flow.h"
#include "aleator/wrapper/tracked/fast_kernels.h"
#include "aleator/wrapper/tracked/tiers.h"
#include "aleator/wrapper/tracked/writes.h"

namespace aleator::internal {
namespace {

// Ahead of other wrapper types, so that a result's plates and tags stay on the outside.
constexpr int kPriority = 1000;

Values run_stacked(const PlatedCall& call) {
  if (call.plates().empty()) return call.run(call.stacked_arguments());
  std::optional<Values> results = run_direct(call);
  return results ? std::move(*results) : run_batched_or_loop(call);
}

class TrackedType final : public WrapperType {
 public:
  TrackedType() : WrapperType("tracked", kPriority) { register_fast_kernels(*this); }

  std::optional<Values> handle(const Call& boxed) const override {
    const PlatedCall call(boxed);
    if (std::optional<Values> answer = run_query(call)) return answer;
    const std::vector<at::Tensor> targets = call.targets();
    Values results =
        targets.empty() ? call.wrap_results(run_stacked(call)) : run_write(call, targets);
    report_shape_read(call);
    return results;
  }
};

}  // namespace

const WrapperType& tracked_type() {
  // Never destroyed: tensors in static storage may outlive it.
  static const auto* const type = new TrackedType();
  return *type;
}

}  // namespace aleator::internal
