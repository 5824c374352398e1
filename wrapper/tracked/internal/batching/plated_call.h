// A call with tracked arguments, and what they have between them.
#pragma once

#include <optional>
#include <string_view>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/wrapper/tracked/internal/tensor/layout.h"

namespace aleator::internal {

class PlatedCall : public Call {
 public:
  explicit PlatedCall(const Call& call);

  const PlateSet& plates() const { return plates_; }
  const Dependence& dependence() const { return dependence_; }
  void depend_on(const Dependence& more) { dependence_.add(more); }

  const at::Tensor& tensor(size_t argument) const { return arguments()[argument].toTensor(); }
  // Null if the schema has no such argument.
  const c10::IValue* named(std::string_view argument) const {
    return argument_named(*this, argument);
  }
  const OperatorTraits& traits() const { return traits_; }
  // Whether it is piecewise constant, with gradients on. See Note [Paths].
  bool cuts_paths() const;
  // Whether an argument is one of Note [Deferred selections].
  bool has_selection() const { return has_selection_; }
  // Whether an argument may have a form of Note [Linear forms] or Note [Centring].
  bool has_form() const { return has_form_; }
  // Whether no other argument has a plate.
  bool only_plated(size_t argument) const;

  Values physical_arguments() const { return map_tensors(arguments(), physical_of); }
  // The arguments of one sample, as `some_sample` picks it.
  Values sample_arguments() const;

  // Runs the operator without changing `arguments`: it writes to clones, which follow its results.
  Values evaluate(Values arguments) const;

  // Makes tracked tensors of physical results that have all the call's plates.
  Values wrap_results(c10::ArrayRef<c10::IValue> physical) const;

  // Throws an error that names the operator and the plates.
  [[noreturn]] void refuse(std::string_view problem, std::string_view way_out) const;

 private:
  at::Tensor wrap_result(const at::Tensor& physical) const;
  // The arguments whose values matter to the result.
  std::vector<at::Tensor> operands() const;
  // These two are Note [Jumps]: for the call as a whole, and for a result of this dtype.
  void note_jumps();
  bool jumps_to(at::ScalarType dtype) const;
  bool lacks_derivative(const at::Tensor& result) const;

  OperatorTraits traits_;
  PlateSet plates_;
  Dependence dependence_;
  bool has_selection_ = false;
  bool has_form_ = false;
};

}  // namespace aleator::internal
