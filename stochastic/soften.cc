#include "aleator/stochastic/soften.h"

#include <ATen/SavedTensorHooks.h>
#include <ATen/core/grad_mode.h>
#include <torch/csrc/autograd/graph_task.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/mode.h"
#include "aleator/stochastic/distributions/bernoulli.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/record/graph_state.h"

namespace aleator {
namespace internal {

class SoftComparisons final : public Mode {
 public:
  SoftComparisons(std::shared_ptr<GraphState> graph, double width,
                  std::shared_ptr<const Estimator> estimator)
      : graph_(std::move(graph)),
        width_(positive("soften", "width", width)),
        estimator_(std::move(estimator)),
        scope_(*this) {}

  Values handle(const Call& call) override {
    const int direction = direction_of_comparison(call);
    if (direction == 0 || !needs_gradient(call) || IgnoreJumps::alive() > ignored_ ||
        torch::autograd::get_current_graph_task_id() != home_task_ || !host.user_line())
      return call.run();
    TORCH_CHECK(hooks() == hooks_ || !may_be_recomputed(), call.name(),
                ": a checkpoint would repeat this comparison without graph.soften; begin that "
                "inside the checkpoint");
    const at::Tensor& a = call.arguments()[0].toTensor();
    const c10::IValue& b = call.arguments()[1];
    const at::Tensor wide_a =
        a.is_floating_point() ? at_least_float(a) : a.to(c10::get_default_dtype());
    const at::Tensor distance = b.isTensor() ? wide_a.sub(b.toTensor().scalar_type() == at::kBool
                                                              ? b.toTensor().to(wide_a.dtype())
                                                              : b.toTensor())
                                             : wide_a.sub(b.toScalar());
    const Bernoulli holds = Bernoulli::from_logits(distance.div(direction * width_));
    return {graph_->submit({SiteKind::kDraw, "soften", &holds, estimator_.get()}).ne(0)};
  }

 private:
  static bool needs_gradient(const Call& call) {
    return std::ranges::any_of(tensors_in(call.arguments()), [](const at::Tensor& t) {
      return (t.requires_grad() && at::GradMode::is_enabled()) ||
             physical_of(t)._fw_grad(0).defined();
    });
  }
  static size_t hooks() { return at::SavedTensorDefaultHooks::get_tls_state().stack.size(); }

  std::shared_ptr<GraphState> graph_;
  double width_;
  std::shared_ptr<const Estimator> estimator_;
  int home_task_ = torch::autograd::get_current_graph_task_id();
  size_t hooks_ = hooks();
  // Only those that begin inside the block count: a checkpoint repeats it under the graph's own.
  int ignored_ = IgnoreJumps::alive();
  ModeScope scope_;
};

}  // namespace internal

Softening::Softening(std::shared_ptr<internal::GraphState> graph, double width,
                     std::shared_ptr<const Estimator> estimator)
    : mode_(std::make_unique<internal::SoftComparisons>(std::move(graph), width,
                                                        std::move(estimator))) {}

Softening::~Softening() = default;

}  // namespace aleator
