#include "aleator/wrapper/foreign/foreign_module.h"

#include <c10/util/accumulate.h>
#include <torch/csrc/autograd/functions/basic_ops.h>
#include <torch/csrc/autograd/functions/utils.h>

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/host.h"
#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/internal/tensor/layout.h"

namespace aleator {
namespace {

using Tensors = std::vector<at::Tensor>;

// By address, because each crossing of DLPack makes a new storage.
bool overlap(const at::Tensor& a, const at::Tensor& b) {
  const auto range = [](const at::Tensor& t) {
    const auto first = reinterpret_cast<uintptr_t>(t.const_data_ptr());
    return std::pair(first, first + internal::extent_of(t.sizes(), t.strides()) * t.element_size());
  };
  return range(a).first < range(b).second && range(b).first < range(a).second;
}

// Not every libtorch's own throws a c10::Error.
struct NoGradient final : torch::autograd::Error {
  using Error::Error;
  torch::autograd::variable_list apply(torch::autograd::variable_list&& /*gradients*/) override {
    TORCH_CHECK(false, msg);
  }
};

}  // namespace

void ForeignModule::register_parameter(std::string name, Dlpack parameter) {
  TORCH_CHECK(std::ranges::count(parameters_, name, &decltype(parameters_)::value_type::first) == 0,
              name_, ": it already has a parameter '", name, "'; give each its own name");
  TORCH_CHECK(parameter != nullptr, name_, ": the parameter '", name, "' is null");
  const DLTensor& given = parameter->dl_tensor;
  for (int dim = 0; given.strides != nullptr && dim < given.ndim; ++dim) {
    TORCH_CHECK(given.strides[dim] >= 0 || given.shape[dim] < 2, name_, ": the parameter '", name,
                "' has a negative stride, so torch cannot share it; make it contiguous");
  }
  parameters_.emplace_back(std::move(name), from_dlpack(std::move(parameter)));
}

Tensors ForeignModule::run_once(Tensors inputs) {
  std::vector<Dlpack> given;
  for (at::Tensor& input : inputs) {
    input = input.contiguous();
    given.push_back(to_dlpack(input));
  }
  std::vector<Dlpack> returned = forward(std::move(given));
  // A result with memory of its own can be written to, and given tags, like any other.
  Tensors taken = std::move(inputs);
  for (const auto& [name, parameter] : parameters_) taken.push_back(parameter);
  Tensors results;
  for (Dlpack& one : returned) {
    const at::Tensor result = from_dlpack(std::move(one));
    const bool shared =
        std::ranges::any_of(taken, [&](const at::Tensor& t) { return overlap(t, result); });
    taken.push_back(results.emplace_back(shared ? result.clone() : result));
  }
  return results;
}

Tensors ForeignModule::run_each(const Tensors& samples, int64_t count) {
  Tensors physical;
  for (int64_t i = 0; i < count; ++i) {
    internal::host.check_interrupt();
    Tensors inputs;
    for (const at::Tensor& all : samples) inputs.push_back(all[i]);
    const Tensors results = run_once(std::move(inputs));
    for (size_t k = 0; i == 0 && k < results.size(); ++k) {
      const at::Tensor first = results[k].unsqueeze(0);
      c10::DimVector sizes(first.sizes());
      sizes[0] = count;
      physical.push_back(count == 1 ? first : first.new_empty(sizes));
    }
    const auto alike = [](const at::Tensor& result, const at::Tensor& all) {
      return result.sizes() == all.sizes().slice(1) && result.dtype() == all.dtype();
    };
    TORCH_CHECK(std::ranges::equal(results, physical, alike), name_,
                ": its results differ between ",
                "samples in number, shape or dtype; pad them to one shape");
    for (size_t k = 0; count > 1 && k < results.size(); ++k) physical[k][i].copy_(results[k]);
  }
  return physical;
}

Tensors ForeignModule::run_together(Tensors samples, int64_t count) {
  const bool folds = batching_ == Batching::kFold;
  TORCH_CHECK(
      !folds || (!samples.empty() && std::ranges::all_of(samples,
                                                         [&](const at::Tensor& all) {
                                                           return all.dim() > 1 &&
                                                                  all.size(1) == samples[0].size(1);
                                                         })),
      name_,
      ": to fold samples, every input needs a first dimension of one size; stack or loop instead");
  const int64_t rows = folds ? samples[0].size(1) : 1;
  for (at::Tensor& all : samples) all = folds ? all.flatten(0, 1) : all;
  Tensors results = run_once(std::move(samples));
  for (at::Tensor& result : results) {
    TORCH_CHECK(result.dim() > 0 && result.size(0) == count * rows, name_,
                ": it was given a batch of ", count * rows, " but returned the shape ",
                result.sizes(), "; keep the first dimension, or loop over the samples instead");
    if (folds) result = result.unflatten(0, {count, rows});
  }
  return results;
}

void ForeignModule::block_gradients(Tensors sources, Tensors& results) const {
  const std::string message = c10::str(
      name_, ": torch cannot differentiate a foreign module, so there is no pathwise gradient ",
      "through it; draw its inputs with ScoreFunction, or detach() them to stop the gradient");
  for (const auto& [name, parameter] : parameters_) sources.push_back(parameter);
  TORCH_CHECK(std::ranges::none_of(
                  sources, [](const at::Tensor& t) { return torch::autograd::isFwGradDefined(t); }),
              message);
  if (!at::GradMode::is_enabled() || std::ranges::none_of(sources, &at::Tensor::requires_grad))
    return;
  // Integers alone would end the gradient without a word.
  const auto inexact = [](const at::Tensor& t) { return t.is_floating_point() || t.is_complex(); };
  TORCH_CHECK(results.empty() || std::ranges::any_of(results, inexact), message);
  const auto node =
      internal::make_node<NoGradient>(message, torch::autograd::collect_next_edges(sources));
  for (at::Tensor& result : results) {
    if (!inexact(result)) continue;
    // Not a view, whose history autograd would rebuild from its base.
    result = result.variable_data();
    torch::autograd::set_history(result, node);
  }
}

Tensors ForeignModule::operator()(const Tensors& inputs) {
  internal::PlateSet plates;
  internal::Dependence dependence;
  Tensors physical_inputs;
  for (const at::Tensor& input : inputs) {
    internal::check_readable(input, name_);
    plates.add(internal::plates_of(input), name_);
    dependence.add(internal::dependence_of(input));
    physical_inputs.push_back(internal::physical_of(input));
  }
  check_plates(dependence, plates, name_);
  internal::FunctionScope scope("aleator::foreign", [&] {
    return internal::FunctionScope::Arguments{{"name", name_}, {"inputs", inputs}};
  });
  const int64_t count = c10::multiply_integers(plates.sizes());
  Tensors samples;
  for (const at::Tensor& input : inputs) {
    const at::Tensor all = internal::spread(input, plates).detach();
    samples.push_back(plates.empty() ? all.unsqueeze(0) : all.flatten(0, plates.size() - 1));
  }
  Tensors results = batching_ == Batching::kLoop ? run_each(samples, count)
                                                 : run_together(std::move(samples), count);
  for (at::Tensor& result : results) result = result.view(plates.sizes(result.sizes().slice(1)));
  block_gradients(std::move(physical_inputs), results);
  if (std::ranges::any_of(inputs, &internal::Tracked::of)) {
    for (at::Tensor& result : results) result = internal::fresh_result(result, plates, dependence);
  }
  return scope.returns(std::move(results));
}

}  // namespace aleator
