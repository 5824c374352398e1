// A model's continuous draws as one vector of real numbers, and its log joint density there. Each
// language's `LogDensity` adds the compiled step that runs `evaluate`.
#pragma once

#include "aleator/stochastic/graph.h"

namespace aleator::internal {

class Unconstrained {
 public:
  using Model = c10::function_ref<void(Graph&)>;
  // Whether an error that came through the model's language says that a parameter is invalid.
  using IsInvalid = bool (*)(const std::exception&);
  // A draw's part of the vector.
  struct Part {
    std::string name;
    // Those of its plates of data, and then the shape that its bijection takes.
    c10::DimVector sizes;

    friend bool operator==(const Part&, const Part&) = default;
  };

  // Runs the model at random points until one is valid, to find its draws.
  explicit Unconstrained(Model model, IsInvalid is_invalid = nullptr);

  int64_t dimension() const { return dimension_; }

  // The body of the step. Its inputs are the vector, and two tensors that it writes the density and
  // the gradient to. It takes that gradient itself, so that no other tensor gets one.
  void evaluate(Graph& graph, Model model, const std::vector<at::Tensor>& inputs) const;
  // Runs such a step, for `LogDensity::operator()`.
  std::pair<at::Tensor, at::Tensor> call(
      const at::Tensor& u, c10::function_ref<void(const std::vector<at::Tensor>&)> step) const;
  Substitutes constrain(Model model, const at::Tensor& u) const;

 private:
  at::Tensor total_at(Graph& graph, Model model, const at::Tensor& u) const;
  // Throws if the model is random at `u`, or loses the gradient there by reading a number.
  void check_is_function(Model model, const at::Tensor& u) const;
  bool says_invalid(const std::exception& error) const;
  void check_vector(const at::Tensor& u, const char* operation, bool may_be_batch) const;

  IsInvalid is_invalid_;
  std::vector<Part> parts_;
  std::vector<int64_t> lengths_;
  int64_t dimension_ = 0;
};

}  // namespace aleator::internal
