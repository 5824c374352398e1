#include "aleator/dispatch/compound_wrapper.h"

#include <ATen/core/grad_mode.h>
#include <c10/util/strides.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/variable.h>

#include <mutex>

#include "aleator/dispatch/internal/autograd_mirror.h"
#include "aleator/dispatch/mode.h"

namespace aleator {
namespace {

using torch::autograd::variable_list;

at::Tensor first_part(const CompoundType& type, const std::vector<at::Tensor>& parts) {
  TORCH_CHECK(
      parts.size() == type.part_names().size() && std::ranges::all_of(parts, &at::Tensor::defined),
      type.name(), ": give a defined tensor for each of its parts, ",
      c10::Join(", ", type.part_names()));
  return parts[0];
}

// What a node for these parts depends on, beside its edges.
std::vector<int64_t> versions_of_parts(at::TensorList parts) {
  std::vector<int64_t> versions;
  for (const at::Tensor& part : parts)
    versions.push_back(part.is_inference() ? 0 : part._version());
  return versions;
}

// Takes the gradient of a wrapper's values, and gives that of each part.
class ThroughValues final : public torch::autograd::Node {
 public:
  ThroughValues(const CompoundWrapper& wrapper, torch::autograd::edge_list&& edges)
      : Node(std::move(edges)),
        copy_(wrapper.with_parts(wrapper.parts())),
        versions_(versions_of_parts(wrapper.parts())) {
    internal::expect_gradient(*this, copy_.options(), copy_.sym_sizes());
  }

  std::string name() const override { return wrapper().type().name() + "Backward"; }

  bool stands_for(const CompoundWrapper& now, const torch::autograd::edge_list& edges) const {
    return edges == next_edges() && versions_ == versions_of_parts(now.parts()) &&
           now.sizes() == copy_.sizes() && now.dtype() == copy_.dtype() &&
           now.device() == copy_.device();
  }

 private:
  const CompoundWrapper& wrapper() const { return *CompoundWrapper::of(copy_); }

  variable_list apply(variable_list&& gradients) override {
    variable_list results(num_outputs());
    if (!gradients[0].defined()) return results;
    TORCH_CHECK(
        versions_ == versions_of_parts(wrapper().parts()), "backward: a part of a ",
        wrapper().type().name(),
        " tensor was changed in place after it was used; change it after the backward pass");
    const bool create_graph = at::GradMode::is_enabled();
    const at::AutoGradMode with_gradient(true);
    // Aliases, so that no hook of a part runs twice, and no part's gradient counts another's.
    variable_list parts = wrapper().parts().vec();
    variable_list inputs;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (should_compute_output(i)) inputs.push_back(parts[i] = parts[i].alias());
    }
    const at::Tensor values = Wrapper::of(wrapper().with_parts(parts))->values();
    if (!values.requires_grad()) return results;
    const variable_list found = torch::autograd::grad({values}, inputs, gradients, create_graph,
                                                      create_graph, /*allow_unused=*/true);
    for (size_t i = 0, next = 0; i < results.size(); ++i) {
      if (should_compute_output(i)) results[i] = found[next++];
    }
    return results;
  }

  // Not the wrapper itself, which holds this node.
  at::Tensor copy_;
  std::vector<int64_t> versions_;
};

}  // namespace

// See Note [Wrappers and autograd]. The node is made when it is first asked for, and again whenever
// a part has changed.
class CompoundWrapper::Meta final : public torch::autograd::AutogradMeta {
 public:
  explicit Meta(CompoundWrapper& wrapper) : wrapper_(&wrapper) {}

  bool requires_grad() const override { return const_cast<Meta*>(this)->node() != nullptr; }

  const at::Tensor& grad() const override {
    check_parameter(retains_grad_, "grad");
    return grad_;
  }
  at::Tensor& mutable_grad() override {
    check_parameter(retains_grad_, "grad");
    return grad_;
  }

  // Null if no part requires grad.
  internal::NodePtr node() {
    const std::lock_guard lock(following_);
    check_parameter(!requires_grad_, "requires_grad_");
    // A custom Function returned the wrapper, which `follow_autograd` refuses.
    if (grad_fn_ != own_) return grad_fn_;
    torch::autograd::edge_list edges = torch::autograd::collect_next_edges(wrapper_->parts_);
    if (std::ranges::none_of(edges, &torch::autograd::Edge::is_valid)) return grad_fn_ = own_ = {};
    if (own_ && static_cast<const ThroughValues&>(*own_).stands_for(*wrapper_, edges)) {
      // While no graph holds the node, it counts as part of the next.
      if (own_.use_count() == 2) own_->set_sequence_nr(at::sequence_number::get_and_increment());
      return own_;
    }
    const ModesOff unseen;
    const internal::NodePtr made = internal::make_node<ThroughValues>(*wrapper_, std::move(edges));
    if (own_) {
      made->tensor_pre_hooks() = std::move(own_->tensor_pre_hooks());
      made->retains_grad_hooks() = std::move(own_->retains_grad_hooks());
    }
    return grad_fn_ = own_ = made;
  }

  bool was_returned_by_function() const { return grad_fn_ != own_; }

 private:
  void check_parameter(bool holds, const char* operation) const {
    TORCH_CHECK(holds, operation, ": a ", wrapper_->type().name(),
                " tensor is computed from its parts, which have the gradients; in a module, add "
                "it with register_parts in place of register_parameter");
  }

  CompoundWrapper* wrapper_;
  mutable std::mutex following_;
  internal::NodePtr own_;
};

CompoundWrapper::CompoundWrapper(const CompoundType& type, std::vector<at::Tensor> parts,
                                 at::IntArrayRef sizes, at::ScalarType dtype)
    : Wrapper(type, first_part(type, parts),
              {sizes, c10::contiguous_strides(sizes), 0, caffe2::TypeMeta::fromScalarType(dtype)}),
      parts_(std::move(parts)) {}

void CompoundWrapper::start_autograd(bool /*has_own_values*/) {
  if (torch::autograd::isDifferentiableType(c10::typeMetaToScalarType(dtype())))
    set_autograd_meta(std::make_unique<Meta>(*this));
}

void CompoundWrapper::follow_autograd() {
  const auto* meta = dynamic_cast<const Meta*>(autograd_meta());
  if (meta != nullptr ? meta->was_returned_by_function() : requires_grad()) adopt_custom_function();
}

at::Tensor CompoundWrapper::operand() const {
  (void)inner();
  auto* meta = dynamic_cast<Meta*>(autograd_meta());
  const internal::NodePtr node =
      meta != nullptr && at::GradMode::is_enabled() ? meta->node() : nullptr;
  at::Tensor result;
  {
    const at::AutoGradMode by_the_node(at::GradMode::is_enabled() && !node);
    result = values();
  }
  TORCH_CHECK(result.defined() && result.sizes() == sizes() && result.dtype() == dtype(),
              type().name(), ": values() must have the shape ", sizes(), " and the dtype ", dtype(),
              " that the wrapper reports; correct its constructor");
  if (!node) return result;
  for (const Wrapper* layer = Wrapper::of(result); layer != nullptr;
       layer = Wrapper::of(layer->inner())) {
    if (layer->is_transparent()) continue;
    // Only that type can follow its gradient, so the node is left out.
    TORCH_CHECK(node->tensor_pre_hooks().empty() && node->retains_grad_hooks().empty(),
                "register_hook, retain_grad: a part of this ", type().name(), " tensor is a ",
                layer->type().name(), " one; call this on the parts instead");
    return values();
  }
  result = result.tensor_data();
  torch::autograd::impl::set_gradient_edge(result, {node, 0});
  return result;
}

at::Tensor CompoundWrapper::rewrap(at::Tensor other) const {
  std::vector<at::Tensor> parts = {std::move(other)};
  for (const at::Tensor& part : this->parts().slice(1)) parts.push_back(part.tensor_data());
  return with_parts(parts);
}

void CompoundWrapper::release_resources() {
  Wrapper::release_resources();
  parts_.clear();
}

at::Tensor internal::map_plain_parts(const at::Tensor& t,
                                     c10::function_ref<at::Tensor(const at::Tensor&)> change) {
  const Wrapper* wrapper = Wrapper::of(t);
  if (wrapper == nullptr) return change(t);
  std::vector<at::Tensor> parts;
  for (const at::Tensor& part : wrapper->parts()) parts.push_back(map_plain_parts(part, change));
  if (std::ranges::equal(parts, wrapper->parts(), &at::Tensor::is_same)) return t;
  const CompoundWrapper* compound = CompoundWrapper::of(t);
  return compound != nullptr ? compound->with_parts(parts) : wrapper->rewrap(parts[0]);
}

}  // namespace aleator
