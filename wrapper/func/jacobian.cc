// Derivatives under plates.
//
// Autograd records on physical tensors, so the gradient of a tensor that all samples share is
// summed over them. To keep them apart, each variable is first expanded over the *shared* plates:
// those of the arguments and of the enclosing calls of `vmap`. The rows of a Jacobian are one more
// plate, on the gradient that the backward pass starts from. A plate of the result for which the
// expansion cannot serve is *crossed*: each of its indices gets rows of its own.
#include <ATen/SequenceNumber.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>

#include "aleator/dispatch/internal/autograd_nodes.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/wrapper/func/func.h"
#include "aleator/wrapper/func/internal/mapped.h"
#include "aleator/wrapper/tracked/interface/jumps.h"

namespace aleator::internal {
namespace {

// Some of autograd's formulas write the gradient into new zeros, which must be able to take plates.
class TrackedFactories final : public Mode {
 public:
  Values handle(const Call& call) override {
    Values results = call.run();
    const OperatorTraits traits = traits_of(call.op());
    if (!traits.is_factory || !(traits.copies_form || tensors_in(call.arguments()).empty()))
      return results;
    return map_tensors(results, [](const at::Tensor& t) {
      const bool may_be_gradient = t.is_floating_point() || t.is_complex();
      return may_be_gradient && !is_tracked(t) && t.layout() == at::kStrided && !t._is_zerotensor()
                 ? make_tracked(t, {}, {})
                 : t;
    });
  }

 private:
  ModeScope scope_{*this};
};

class Derivatives {
 public:
  Derivatives(const char* operation, const FlatArguments& arguments);

  // What the function gets in place of `argument`.
  at::Tensor add_variable(const at::Tensor& argument, size_t place);
  // By each variable. The graph is kept unless this is the last result.
  std::vector<at::Tensor> of(const at::Tensor& result, bool is_last) const;

 private:
  PlateSet crossed_plates(const at::Tensor& result) const;
  bool is_differentiable_outside(const at::Tensor& physical) const;
  std::vector<at::Tensor> rows_of(const at::Tensor& result, const PlateSet& crossed,
                                  bool create_graph, bool is_last) const;
  at::Tensor arranged(const at::Tensor& rows, const at::Tensor& result, const PlateSet& crossed,
                      const at::Tensor& argument, Dependence dependence) const;

  const char* operation_;
  bool had_grad_mode_ = at::GradMode::is_enabled();
  uint64_t first_node_ = at::sequence_number::peek();
  PlateSet shared_ = mapped_plates();
  std::vector<at::Tensor> arguments_;
  // Physical, with the shared plates.
  std::vector<at::Tensor> variables_;
};

Derivatives::Derivatives(const char* operation, const FlatArguments& arguments)
    : operation_(operation) {
  TORCH_CHECK(!c10::InferenceMode::is_enabled(), operation,
              ": inference mode records nothing to differentiate; use NoGradGuard instead");
  for (const at::Tensor& t : arguments.tensors) {
    if (!t.defined()) continue;
    const TensorLock lock(t);
    check_readable(t, operation);
    shared_.add_newest(plates_of(t), operation);
  }
}

at::Tensor Derivatives::add_variable(const at::Tensor& argument, size_t place) {
  TORCH_CHECK(argument.defined() && argument.is_floating_point(), operation_, ": argument ", place,
              " must hold floating-point tensors; cast it, or choose another, as in ", operation_,
              "<1>(f)");
  const TensorLock lock(argument);
  FunctionScope scope("aleator::variable", argument);
  const at::AutoGradMode with_gradient(true);
  const at::Tensor& followed = arguments_.emplace_back(follow(argument, shared_));
  // An alias, so that other uses of the same tensor, as by a capture, do not count.
  const at::Tensor all = spread(followed, shared_);
  const at::Tensor& variable =
      variables_.emplace_back(all.is_inference() ? all.clone() : all.alias());
  if (!variable.requires_grad()) variable.requires_grad_();
  if (shared_.empty() && !is_tracked(argument)) return scope.returns(variable);
  return scope.returns(make_tracked(variable, shared_, dependence_of(followed)));
}

PlateSet Derivatives::crossed_plates(const at::Tensor& result) const {
  const Dependence& dependence = dependence_of(result);
  return plates_of(result).where([&](const Plate& plate) {
    const auto lacks_it = [&](const at::Tensor& t) { return !plates_of(t).contains(plate); };
    return !shared_.contains(plate) ||
           ((dependence.has_reduced(plate) || any_mixed_along(dependence.sources(), plate)) &&
            std::ranges::any_of(arguments_, lacks_it));
  });
}

// Whether the result depends on anything that requires grad, beside the leaves that were made here.
bool Derivatives::is_differentiable_outside(const at::Tensor& physical) const {
  if (!had_grad_mode_ || !physical.requires_grad()) return false;
  absl::flat_hash_set<const torch::autograd::Node*> own;
  for (const at::Tensor& variable : variables_) {
    if (!variable.is_leaf()) return true;
    own.insert(torch::autograd::impl::try_get_grad_accumulator(variable).get());
  }
  bool found = false;
  const auto check = [&](const NodePtr& node) {
    found |= is_sink(*node) ? !own.contains(node.get()) : node->sequence_nr() < first_node_;
  };
  visit_nodes(torch::autograd::impl::gradient_edge(physical).function, check, first_node_);
  return found;
}

// For each variable, physical: [crossed plates..., result's shape..., shared plates..., its
// shape...].
std::vector<at::Tensor> Derivatives::rows_of(const at::Tensor& result, const PlateSet& crossed,
                                             bool create_graph, bool is_last) const {
  const at::Tensor& physical = physical_of(result);
  const c10::DimVector row_sizes = crossed.sizes(result.sizes());
  const int64_t count = c10::multiply_integers(row_sizes);
  std::vector<at::Tensor> gradients(variables_.size());
  PlateSet rows;
  if (physical.requires_grad() && count > 0 && !variables_.empty()) {
    at::Tensor seed;
    std::optional<TrackedFactories> factories;
    if (count == 1) {
      seed = at::ones(physical.sizes(), physical.options());
    } else {
      rows.add(Plate("rows", count), operation_);
      c10::DimVector sizes = {count};
      for (const Plate& plate : plates_of(result))
        sizes.push_back(crossed.contains(plate) ? plate.size() : 1);
      sizes.append(result.sizes().begin(), result.sizes().end());
      seed = fresh_result(
          at::eye(count, physical.options()).view(sizes).expand(rows.sizes(physical.sizes())), rows,
          {});
      factories.emplace();
    }
    gradients = torch::autograd::grad({physical}, variables_, {seed}, create_graph || !is_last,
                                      create_graph, /*allow_unused=*/true);
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    c10::DimVector sizes = row_sizes;
    sizes.append(variables_[i].sizes().begin(), variables_[i].sizes().end());
    gradients[i] = !gradients[i].defined() || gradients[i]._is_zerotensor()
                       ? at::zeros(sizes, variables_[i].options())
                       : spread(gradients[i].to_dense(), rows).reshape(sizes);
  }
  return gradients;
}

// Sums over each plate that only this call brought in, and puts the others first.
at::Tensor Derivatives::arranged(const at::Tensor& rows, const at::Tensor& result,
                                 const PlateSet& crossed, const at::Tensor& argument,
                                 Dependence dependence) const {
  const PlateSet& own = plates_of(argument);
  const PlateSet kept_shared = shared_.where([&](const Plate& plate) {
    return own.contains(plate) || (plates_of(result).contains(plate) && !crossed.contains(plate));
  });
  PlateSet plates = crossed.without(own);
  plates.add(kept_shared, operation_);
  const int64_t first_shared = crossed.size() + result.dim();
  c10::DimVector order;
  for (const Plate& plate : plates)
    order.push_back(kept_shared.contains(plate) ? first_shared + shared_.position(plate)
                                                : crossed.position(plate));
  for (int64_t dim = crossed.size(); dim < rows.dim(); ++dim) {
    if (dim < first_shared || dim >= first_shared + shared_.size()) order.push_back(dim);
  }
  c10::DimVector summed;
  for (int64_t dim = 0; dim < rows.dim(); ++dim) {
    if (std::ranges::find(order, dim) != order.end()) continue;
    summed.push_back(std::ssize(order));
    order.push_back(dim);
  }
  at::Tensor physical = std::ranges::is_sorted(order) ? rows : rows.permute(order);
  if (!summed.empty()) physical = physical.sum(summed);
  dependence.add(dependence_of(argument));
  return is_bare(plates, dependence) ? physical
                                     : fresh_result(physical, plates, std::move(dependence));
}

std::vector<at::Tensor> Derivatives::of(const at::Tensor& result, bool is_last) const {
  TORCH_CHECK(result.defined() && result.is_floating_point(), operation_,
              ": the function must return floating-point tensors; cast them, or for complex ones "
              "use view_as_real");
  check_readable(result, operation_);
  FunctionScope scope("aleator::derivative", result);
  const PlateSet crossed = crossed_plates(result);
  const bool create_graph = is_differentiable_outside(physical_of(result));
  Dependence dependence = dependence_of(result);
  // The derivative of a kink jumps.
  if (create_graph && dependence.continuity().is_kinked) note_jump(operation_, result, dependence);
  std::vector<at::Tensor> derivatives = rows_of(result, crossed, create_graph, is_last);
  for (size_t i = 0; i < derivatives.size(); ++i)
    derivatives[i] = arranged(derivatives[i], result, crossed, arguments_[i], dependence);
  return scope.returns(std::move(derivatives));
}

}  // namespace

std::vector<at::Tensor> run_jacobian(FlatFunction f, const FlatArguments& arguments,
                                     c10::ArrayRef<size_t> chosen, bool of_scalar) {
  const char* operation = of_scalar ? "grad" : "jacobian";
  Derivatives derivatives(operation, arguments);
  std::vector<at::Tensor> tensors = arguments.tensors;
  for (const size_t place : chosen) {
    TORCH_CHECK(std::ranges::count(chosen, place) == 1, operation, ": argument ", place,
                " is chosen twice; choose it once");
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (arguments.places[i] == place) tensors[i] = derivatives.add_variable(tensors[i], place);
    }
  }
  {
    const at::AutoGradMode with_gradient(true);
    tensors = f(tensors);
  }
  TORCH_CHECK(
      !of_scalar || (tensors.size() == 1 && tensors[0].defined() && tensors[0].dim() == 0),
      "grad: the function must return one tensor with no dimension; sum() it, or use jacobian");
  std::vector<at::Tensor> all;
  for (const at::Tensor& result : tensors)
    std::ranges::move(derivatives.of(result, &result == &tensors.back()), std::back_inserter(all));
  return all;
}

}  // namespace aleator::internal
