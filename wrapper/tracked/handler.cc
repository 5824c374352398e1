// Where every boxed call on a tracked tensor arrives.
#include <ATen/ExpandUtils.h>

#include "aleator/wrapper/tracked/control_flow.h"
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

// Whether it is `table[z]`, which for a plain 0-dim `z` would have been a view.
bool selects_one(const PlatedCall& call) {
  if (call.name() != "aten::index" || call.schema().is_mutable()) return false;
  return std::ranges::all_of(tensors_in(call.arguments()[1]), [](const at::Tensor& index) {
    return index.dim() == 0 && index.scalar_type() != at::kBool;
  });
}

// Each result is a view of one argument, and takes only that one's plates and tags.
Values broadcast_tensors(const Call& call) {
  c10::DimVector sizes;
  for_each_tensor(call.arguments(),
                  [&](const at::Tensor& t) { sizes = at::infer_size_dimvector(sizes, t.sizes()); });
  return map_tensors(call.arguments(), [&](const at::Tensor& t) {
    return t.sizes() == at::IntArrayRef(sizes) ? t : t.expand(sizes);
  });
}

class TrackedType final : public WrapperType {
 public:
  TrackedType() : WrapperType("tracked", kPriority) {}

  std::optional<Values> handle(const Call& boxed) const override {
    if (boxed.name() == "aten::broadcast_tensors") return broadcast_tensors(boxed);
    const PlatedCall call(boxed);
    if (std::optional<Values> answer = run_query(call)) return answer;
    const std::vector<at::Tensor> targets = call.targets();
    Values results =
        targets.empty() ? call.wrap_results(run_stacked(call)) : run_write(call, targets);
    report_shape_read(call);
    if (selects_one(call)) {
      Tracked::of(results[0].toTensor())->stand_for(call.tensor(0), call.arguments()[1]);
    }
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
