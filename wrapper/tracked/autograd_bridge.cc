// Gradients through custom autograd Functions. See Note [Wrappers and autograd].
//
// A Function that ran on tracked tensors left its node F on the wrappers, while the rest of the
// graph joins stacked tensors. When one of its outputs is first read, F is spliced in:
//
//   stacked output -> Hide -> F -> Reveal -> stacked input
//
// so that its backward, like its forward, is written for one sample and sees tracked tensors.
#include <torch/csrc/autograd/variable.h>

#include "aleator/dispatch/autograd_mirror.h"
#include "aleator/wrapper/tracked/stacking.h"

namespace aleator::internal {
namespace {

using torch::autograd::Edge;
using torch::autograd::Node;
using torch::autograd::variable_list;

constexpr std::string_view kOperation = "a custom autograd Function";

class TrackedMirror final : public MirrorNode {
 public:
  TrackedMirror(const Tracked& tracked, const at::Tensor& stacked)
      : MirrorNode(tracked.type(), stacked),
        plates_(tracked.plates()),
        has_owner_(tracked.dependence().has_owner()) {}

  const PlateSet& plates() const { return plates_; }

 private:
  variable_list apply(variable_list&& gradients) override {
    const at::Tensor& gradient = gradients[0];
    TORCH_CHECK(
        plates_.empty() && !has_owner_ && plates_of(gradient).empty(),
        "backward: this value has plates [", plates_, "] or depends on a draw, so its own ",
        "gradient is not that of the expected cost; use graph.add_cost and graph.backward, ",
        "or differentiate unwrap(value)");
    return {stacked_of(gradient)};
  }

  PlateSet plates_;
  bool has_owner_;
};

// F runs once for each index of the plates that its inputs and outputs have between them.
using SharedPlates = std::shared_ptr<PlateSet>;

class Crossing : public Node {
 public:
  Crossing(Edge next, PlateSet own, SharedPlates all)
      : Node({std::move(next)}), own_(std::move(own)), all_(std::move(all)) {
    all_->add(own_, kOperation);
  }
  const SharedPlates& all() const { return all_; }

 protected:
  PlateSet own_;
  SharedPlates all_;
};

class Hide final : public Crossing {
  using Crossing::Crossing;

  variable_list apply(variable_list&& gradients) override {
    if (!gradients[0].defined()) return std::move(gradients);
    // The runs of F that gave the same sample of this output share its gradient.
    const int64_t runs =
        c10::multiply_integers(all_->sizes()) / c10::multiply_integers(own_.sizes());
    const at::Tensor share = runs == 1 ? gradients[0] : gradients[0].div(runs);
    return {alias_result(share, own_, {}, share)};
  }
};

class Reveal final : public Crossing {
  using Crossing::Crossing;

  variable_list apply(variable_list&& gradients) override {
    if (!gradients[0].defined()) return std::move(gradients);
    for (const Plate& plate : plates_of(gradients[0])) {
      TORCH_CHECK(all_->contains(plate), kOperation, ": a gradient has the plate ", plate,
                  ", which no output has; call the Function through deterministic");
    }
    c10::DimVector others;
    for (int64_t i = 0; i < all_->size(); ++i) {
      if (!own_.contains((*all_)[i])) others.push_back(i);
    }
    const at::Tensor stacked = spread(gradients[0], *all_);
    return {others.empty() ? stacked : stacked.sum(others)};
  }
};

// Puts a Reveal after each of the function's edges, once.
SharedPlates reveal_inputs(Node& function) {
  auto all = std::make_shared<PlateSet>();
  for (Edge& edge : function.next_edges()) {
    if (!edge.is_valid()) continue;
    if (const auto* done = dynamic_cast<const Reveal*>(edge.function.get())) return done->all();
    const auto* mirror = dynamic_cast<const TrackedMirror*>(edge.function.get());
    const auto reveal =
        mirror != nullptr ? c10::make_intrusive<Reveal>(mirror->next_edge(0), mirror->plates(), all)
                          : c10::make_intrusive<Reveal>(edge, PlateSet(), all);
    const auto& input = edge.function->input_metadata(edge.input_nr);
    expect_gradient(*reveal, input.options(), input.shape_as_dim_vector());
    edge = Edge(reveal, 0);
  }
  return all;
}

}  // namespace

void Tracked::mirror_autograd() {
  mirror(*this, c10::make_intrusive<TrackedMirror>(*this, inner_unchecked()));
}

void Tracked::adopt_custom_function() {
  const auto& meta = static_cast<const torch::autograd::AutogradMeta&>(*autograd_meta());
  const Edge output(meta.grad_fn_, meta.output_nr_);
  const auto hide = c10::make_intrusive<Hide>(output, plates_, reveal_inputs(*output.function));
  at::Tensor stacked = inner_unchecked().tensor_data();
  torch::autograd::create_gradient_edge(stacked, hide);
  become(std::move(stacked), plates_);
}

}  // namespace aleator::internal
