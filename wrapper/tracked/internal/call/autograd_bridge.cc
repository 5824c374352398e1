// Gradients through custom autograd Functions. See Note [Wrappers and autograd].
//
// A Function that ran on tracked tensors left its node F on the wrappers, while the rest of the
// graph joins physical tensors. When one of its outputs is first read, F is spliced in:
//
//   physical output -> Hide -> F -> Reveal -> physical input
//
// so that its backward, like its forward, is written for one sample and sees tracked tensors.
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/internal/autograd_mirror.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/wrapper/tracked/internal/tensor/layout.h"

namespace aleator::internal {
namespace {

using torch::autograd::Edge;
using torch::autograd::Node;
using torch::autograd::variable_list;

constexpr std::string_view kOperation = "a custom autograd Function";

class TrackedMirror final : public MirrorNode {
 public:
  TrackedMirror(const Tracked& tracked, const at::Tensor& physical)
      : MirrorNode(tracked.type(), physical),
        plates_(tracked.plates()),
        is_random_(tracked.dependence().is_random()) {}

  const PlateSet& plates() const { return plates_; }

 private:
  variable_list apply(variable_list&& gradients) override {
    const at::Tensor& gradient = gradients[0];
    TORCH_CHECK(plates_.empty() && !is_random_ && plates_of(gradient).empty(),
                "backward: this value has plates [", plates_, "] or depends on a draw, so its own ",
                "gradient is not that of the expected cost; give a cost to graph.add_cost, or a "
                "hand-written loss, such as -reward * log_prob, to graph.add_loss, and call "
                "graph.backward; or call a custom Function through deterministic");
    return {physical_of(gradient)};
  }

  PlateSet plates_;
  bool is_random_;
};

// What the nodes around one F share.
struct Bridge {
  // F runs once for each index of the plates that its inputs and outputs have between them.
  PlateSet plates;
  // Except torch's reentrant checkpoint, whose backward has already summed over the samples.
  bool sums_itself = false;
};

// The runs of F that gave one sample of an output share its gradient. A hook on F, rather than part
// of Hide, because some outputs may be plain.
class ShareGradients final : public torch::autograd::FunctionPreHook {
 public:
  explicit ShareGradients(std::shared_ptr<const Bridge> bridge) : bridge_(std::move(bridge)) {}

  variable_list operator()(const variable_list& gradients) override {
    variable_list shares = gradients;
    for (at::Tensor& share : shares) {
      const double runs = bridge_->plates.count() / plates_of(share).count();
      if (share.defined() && runs > 1) share = share.div(runs);
    }
    return shares;
  }

 private:
  std::shared_ptr<const Bridge> bridge_;
};

class Hide final : public Node {
 public:
  Hide(Edge next, PlateSet plates) : Node({std::move(next)}), plates_(std::move(plates)) {}

 private:
  variable_list apply(variable_list&& gradients) override {
    const at::Tensor& gradient = gradients[0];
    return {gradient.defined() ? alias_result(gradient, plates_, {}, gradient) : gradient};
  }

  PlateSet plates_;
};

class Reveal final : public Node {
 public:
  Reveal(Edge next, PlateSet plates, std::shared_ptr<Bridge> bridge)
      : Node({std::move(next)}), plates_(std::move(plates)), bridge_(std::move(bridge)) {
    bridge_->plates.add(plates_, kOperation);
  }
  const std::shared_ptr<Bridge>& bridge() const { return bridge_; }

 private:
  variable_list apply(variable_list&& gradients) override {
    const at::Tensor& gradient = gradients[0];
    if (!gradient.defined()) return {gradient};
    const PlateSet& all = bridge_->sums_itself ? plates_ : bridge_->plates;
    for (const Plate& plate : plates_of(gradient)) {
      TORCH_CHECK(all.contains(plate), kOperation, ": a gradient has the plate ", plate,
                  ", which no output has; call the Function through deterministic");
    }
    c10::DimVector others;
    for (int64_t i = 0; i < all.size(); ++i) {
      if (!plates_.contains(all[i])) others.push_back(i);
    }
    const at::Tensor physical = spread(gradient, all);
    return {others.empty() ? physical : physical.sum(others)};
  }

  PlateSet plates_;
  std::shared_ptr<Bridge> bridge_;
};

// Puts a Reveal after each of the function's edges, once.
std::shared_ptr<Bridge> bridge_for(Node& function) {
  auto bridge = std::make_shared<Bridge>();
  for (Edge& edge : function.next_edges()) {
    if (!edge.is_valid()) continue;
    if (const auto* done = dynamic_cast<const Reveal*>(edge.function.get())) return done->bridge();
    const auto* mirror = dynamic_cast<const TrackedMirror*>(edge.function.get());
    const auto reveal = mirror != nullptr
                            ? make_node<Reveal>(mirror->next_edge(0), mirror->plates(), bridge)
                            : make_node<Reveal>(edge, PlateSet(), bridge);
    const auto& input = edge.function->input_metadata(edge.input_nr);
    expect_gradient(*reveal, input.options(), input.shape_as_dim_vector());
    edge = Edge(reveal, 0);
  }
  bridge->sums_itself = function.name() == kCheckpointNode;
  if (!bridge->sums_itself) function.add_pre_hook(std::make_unique<ShareGradients>(bridge));
  return bridge;
}

}  // namespace

void Tracked::mirror_autograd() {
  mirror(*this, make_node<TrackedMirror>(*this, inner_unchecked()));
}

void Tracked::adopt_custom_function() {
  const auto& meta = static_cast<const torch::autograd::AutogradMeta&>(*autograd_meta());
  const Edge output(meta.grad_fn_, meta.output_nr_);
  bridge_for(*output.function)->plates.add(plates_, kOperation);
  at::Tensor physical = inner_unchecked().tensor_data();
  torch::autograd::create_gradient_edge(physical, make_node<Hide>(output, plates_));
  // Its forward ran with gradients off.
  catch_up();
  Paths& paths = dependence_.paths();
  dependence_.dispel(paths.detached);
  paths.add({.attached = std::exchange(paths.detached, {})});
  become(std::move(physical), plates_);
}

}  // namespace aleator::internal
