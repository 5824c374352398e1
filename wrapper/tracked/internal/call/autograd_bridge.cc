// Gradients through custom autograd Functions. See Note [Wrappers and autograd].
//
// A Function that ran on tracked tensors left its node F on the wrappers, while the rest of the
// graph joins physical tensors. When one of its outputs is first read, F is spliced in:
//
//   physical output -> Hide -> F -> Reveal -> physical input
//
// so that its backward, like its forward, is written for one sample and sees tracked tensors.
#include <torch/csrc/autograd/variable.h>

#include <map>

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
  // Later plates are the backward pass's own, as the rows of a Jacobian are, and stay hidden.
  uint64_t made_at = next_id();
  // The plates of each tracked output that has been read.
  std::map<uint32_t, PlateSet> outputs;
};

// The runs of F that gave one sample of an output share its gradient. A hook on F, rather than part
// of Hide, because some outputs may be plain.
class ShareGradients final : public torch::autograd::FunctionPreHook {
 public:
  explicit ShareGradients(std::shared_ptr<const Bridge> bridge) : bridge_(std::move(bridge)) {}

  variable_list operator()(const variable_list& gradients) override {
    variable_list shares = gradients;
    for (at::Tensor& share : shares) {
      const double runs = bridge_->plates.without(plates_of(share)).count();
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
    if (is_tracked(gradient))
      return {hide_dims(gradient, {plates_.begin(), plates_.end()}, kOperation)};
    return {gradient.defined() ? alias_result(gradient, plates_, {}, gradient) : gradient};
  }

  PlateSet plates_;
};

// What lies behind one of F's inputs.
enum class Behind : uint8_t {
  kPhysical,
  // Another Function, whose output came straight to F, and which takes a tracked gradient.
  kFunction,
  // The same, but nothing has read that output, so its plates are unknown.
  kUnreadFunction
};

class Reveal final : public Node {
 public:
  Reveal(Edge next, PlateSet plates, Behind behind, std::shared_ptr<Bridge> bridge)
      : Node({std::move(next)}),
        plates_(std::move(plates)),
        behind_(behind),
        bridge_(std::move(bridge)) {
    bridge_->plates.add(plates_, kOperation);
  }
  const std::shared_ptr<Bridge>& bridge() const { return bridge_; }

 private:
  variable_list apply(variable_list&& gradients) override {
    const at::Tensor& gradient = gradients[0];
    if (!gradient.defined()) return {gradient};
    TORCH_CHECK(behind_ != Behind::kUnreadFunction || bridge_->plates.empty(), kOperation,
                " took the result of another and did not read it, so its plates are unknown; put "
                "an operator between the two, as in result * 1");
    const PlateSet& all = bridge_->sums_itself ? plates_ : bridge_->plates;
    const PlateSet later = plates_of(gradient).where(
        [&](const Plate& plate) { return plate.id() > bridge_->made_at; });
    for (const Plate& plate : plates_of(gradient).without(later)) {
      TORCH_CHECK(all.contains(plate), kOperation, ": a gradient has the plate ", plate,
                  ", which no output has; call the Function through deterministic");
    }
    c10::DimVector others;
    for (int64_t i = 0; i < all.size(); ++i) {
      if (!plates_.contains(all[i])) others.push_back(i);
    }
    at::Tensor physical = spread(gradient, all.with_new({later.begin(), later.end()}, kOperation));
    if (!others.empty()) physical = physical.sum(others);
    if (behind_ == Behind::kFunction)
      return {make_tracked(std::move(physical),
                           plates_.with_new({later.begin(), later.end()}, kOperation), {})};
    if (later.empty()) return {physical};
    for (int64_t i = 0; i < later.size(); ++i) physical = physical.movedim(plates_.size() + i, i);
    return {make_tracked(std::move(physical), later, {})};
  }

  PlateSet plates_;
  Behind behind_;
  std::shared_ptr<Bridge> bridge_;
};

template <class Kind>
const Kind* next_of_kind(const Node& node) {
  for (const Edge& edge : node.next_edges()) {
    if (const auto* next = dynamic_cast<const Kind*>(edge.function.get())) return next;
  }
  return nullptr;
}

NodePtr reveal_for(const Edge& edge, const std::shared_ptr<Bridge>& bridge) {
  if (const auto* mirror = dynamic_cast<const TrackedMirror*>(edge.function.get()))
    return make_node<Reveal>(mirror->next_edge(0), mirror->plates(), Behind::kPhysical, bridge);
  const Reveal* other = next_of_kind<Reveal>(*edge.function);
  if (other != nullptr && other->bridge()->outputs.contains(edge.input_nr))
    return make_node<Reveal>(edge, other->bridge()->outputs[edge.input_nr], Behind::kFunction,
                             bridge);
  const bool may_be_tracked =
      other != nullptr || next_of_kind<TrackedMirror>(*edge.function) != nullptr;
  return make_node<Reveal>(edge, PlateSet(),
                           may_be_tracked ? Behind::kUnreadFunction : Behind::kPhysical, bridge);
}

// Puts a Reveal after each of the function's edges, once.
std::shared_ptr<Bridge> bridge_for(Node& function) {
  if (const Reveal* done = next_of_kind<Reveal>(function)) return done->bridge();
  auto bridge = std::make_shared<Bridge>();
  for (Edge& edge : function.next_edges()) {
    if (!edge.is_valid()) continue;
    const NodePtr reveal = reveal_for(edge, bridge);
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
  const std::shared_ptr<Bridge> bridge = bridge_for(*output.function);
  bridge->plates.add(plates_, kOperation);
  bridge->outputs[output.input_nr] = plates_;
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
