// Wrappers that hold several tensors, such as a quantized weight's codes and its learned scale.
// examples/four_bits.cc is a whole one.
#pragma once

#include "aleator/dispatch/wrapper.h"

namespace aleator {

// The handler of one kind of `CompoundWrapper`. It is complete as it is. Override `handle` to serve
// some operators from the parts, and leave the rest to this class. Their gradients then go straight
// to the parts, and past any hook on the wrapper.
class CompoundType : public WrapperType {
 public:
  // Makes a type whose wrappers have parts of these names, in this order. Throws if there are none.
  CompoundType(std::string name, std::vector<std::string> part_names, int priority = 0);

  // Returns the names of the parts.
  const std::vector<std::string>& part_names() const { return part_names_; }

  // Runs `call` on each wrapper's `operand`. Only `clone`, `detach` and a move to another device go
  // to each part instead, and so give a wrapper. A write throws, also one through a view.
  std::optional<Values> handle(const Call& call) const override;

 private:
  std::vector<std::string> part_names_;
};

// A wrapper whose values are a function of its *parts*. Each part that requires grad gets its
// gradient, through custom autograd Functions too, so every tensor that `values` reads must be a
// part. To freeze it, freeze its parts. To train and save one in a module, see `register_parts`.
//
//   const CompoundType scaled_type("scaled", {"codes", "scale"});
//   struct Scaled : CompoundWrapper {
//     Scaled(const at::Tensor& codes, const at::Tensor& scale)
//         : CompoundWrapper(scaled_type, {codes, scale}, codes.sizes(), scale.scalar_type()) {}
//     at::Tensor values() const override { return parts()[0] * parts()[1]; }
//     at::Tensor with_parts(at::TensorList p) const override { return make<Scaled>(p[0], p[1]); }
//   };
class CompoundWrapper : public Wrapper {
 public:
  // Returns the outermost wrapper of `tensor` if it is a compound one, and otherwise null.
  static CompoundWrapper* of(const at::TensorBase& tensor) {
    return dynamic_cast<CompoundWrapper*>(Wrapper::of(tensor));
  }

  // Computes the values from the parts, with torch's operators.
  at::Tensor values() const override = 0;
  // Returns a wrapper like this one around other `parts`, which may have another device or
  // floating-point dtype.
  virtual at::Tensor with_parts(at::TensorList parts) const = 0;

  // Returns the values, for an operator. Their gradient passes through this wrapper, and so reaches
  // its hooks. The backward pass computes them again, rather than keep what led to them. Throws
  // unless they have the wrapper's shape and dtype.
  at::Tensor operand() const;

  // Returns the parts, in the order of the type's names.
  c10::ArrayRef<at::Tensor> parts() const final { return parts_; }
  // Returns the type.
  const CompoundType& type() const { return static_cast<const CompoundType&>(Wrapper::type()); }

  at::Tensor rewrap(at::Tensor other) const final;
  bool can_take(const at::Tensor& other) const override { return is_described_as(other); }
  void release_resources() override;

 protected:
  // Holds `parts`, and reports these `sizes` and this `dtype`, on the first part's device. Throws
  // unless there is a defined tensor for each of the type's names.
  CompoundWrapper(const CompoundType& type, std::vector<at::Tensor> parts, at::IntArrayRef sizes,
                  at::ScalarType dtype);

 private:
  class Meta;

  void start_autograd(bool has_own_values) final;
  void follow_autograd() final;

  std::vector<at::Tensor> parts_;
};

namespace internal {
// A wrapper like `t`, whose plain tensors, at any depth, are what `change` makes of them. It is `t`
// itself if none changes.
at::Tensor map_plain_parts(const at::Tensor& t,
                           c10::function_ref<at::Tensor(const at::Tensor&)> change);
}  // namespace internal

}  // namespace aleator
