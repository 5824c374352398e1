// What Aleator's own distributions share: checked and broadcast parameters, and dtypes.
//
// Formulas run in the *working* dtype, which is that of the parameters but at least float32, and
// their results are rounded once at the end.
#pragma once

#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/stochastic/distributions/parameter.h"
#include "aleator/stochastic/distributions/validation.h"

namespace aleator::internal {

struct Argument {
  const char* name;
  Parameter value;
  Range range;
  // How many of its last dimensions are not batch dimensions.
  int64_t event_dims = 0;
  // Whether it may be an integer tensor, as a count may.
  bool counts = false;
};

Argument chance_argument(const Parameter& value, ChanceForm form);
Argument classes_argument(const at::Tensor& value, ChanceForm form);
// p (1 - p) with no gradient, and a tensor with the derivatives of the logit.
std::pair<at::Tensor, at::Tensor> variance_and_logit(const BinaryProbability& chance);

// Checks that a point on the simplex sums to 1.
void validate_simplex(std::string_view family, const at::Tensor& value);

// Which family an object is of. A constructor writes it as `{this, "Gamma"}`.
struct FamilyName {
  template <class Self>
  FamilyName(const Self* /*self*/, const char* text)
      : text(text), type(&typeid(Self)), copy([](const Distribution& self) {
          return copy_unless_subclass(static_cast<const Self&>(self));
        }) {}

  const char* text;
  const std::type_info* type;
  std::shared_ptr<Distribution> (*copy)(const Distribution&);
};

class Family : public Distribution {
 public:
  std::string name() const override { return name_.text; }
  std::vector<at::Tensor> parameters() const override;
  std::shared_ptr<Distribution> shared_copy() const override { return name_.copy(*this); }
  void replace_parameters(Same same) override {
    for (Derived& parameter : given_) parameter = same(parameter.get());
  }
  SupportKind support_kind() const override;
  std::shared_ptr<const Transform> bijection() const override;
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;
  at::ScalarType dtype() const final { return dtype_; }

 protected:
  // `support` is what `log_prob` requires of each element of a value.
  Family(const FamilyName& name, std::initializer_list<Argument> arguments, const Range& support);

  // Whether this object is of a subclass, which may draw or score in its own way.
  bool is_subclass() const { return typeid(*this) != *name_.type; }

  // An argument in the working dtype, as it was given; and as users see it, over the whole batch.
  at::Tensor given(size_t argument) const { return given_[argument].get(); }
  at::Tensor shown(size_t argument, int64_t event_dims = 0) const;
  const Derived& derived(size_t argument) const { return given_[argument]; }
  void replace(size_t argument, Derived derived) { given_[argument] = std::move(derived); }
  at::ScalarType working_dtype() const { return given_[0].first().scalar_type(); }

  // `value` after its checks, in at least the working dtype.
  at::Tensor checked(const at::Tensor& value) const { return checked(value, support_); }
  at::Tensor checked(const at::Tensor& value, const Range& range) const;
  template <class Condition>
  void require(const char* argument, const char* constraint, Condition holds) const {
    if (validate_args()) validate(name_.text, argument, constraint, holds);
  }

  // The same for parameters, which need not be valid where a mask hides them.
  template <class Condition>
  void require_of_parameters(const char* argument, const char* constraint, Condition holds) const {
    validate_unless_hidden(name_.text, argument, constraint, holds);
  }

  // For a bound that differs within the batch, outside which `log_prob` is -inf.
  void require_value_within(const char* constraint, const at::Tensor& inside) const;
  // Throws unless every count up to this one is exact in its dtype.
  void check_countable(const at::Tensor& most) const;

  // These round a result: a draw; a function of `value`, in its dtype if that is wider; a statistic
  // for each member of the batch; and one for each element of an event.
  at::Tensor rounded(const at::Tensor& t) const;
  at::Tensor result_for(const at::Tensor& value, const at::Tensor& t) const;
  at::Tensor per_batch(const at::Tensor& t) const;
  at::Tensor per_element(const at::Tensor& t) const;
  at::Tensor per_element(double number) const;
  // `per_batch(t)` for each sample of the parameter at `index` too, which the formula leaves out.
  // An entropy must have the location's plates to count at each time step.
  at::Tensor per_batch_of(size_t index, const at::Tensor& t) const;

  // A result of `log_tail`: `formula(x)` where `inside`, and elsewhere that of a value which
  // `is_above` the support or not.
  at::Tensor tail_for(const at::Tensor& value, Tail tail, const at::Tensor& inside,
                      const at::Tensor& x, double harmless,
                      c10::function_ref<at::Tensor(const at::Tensor&)> formula,
                      const at::Tensor& is_above) const;

  // Noise for a whole draw: uniform on (0, 1) in the widest dtype, and normal in the working one.
  at::Tensor uniform(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const;
  at::Tensor normal(at::IntArrayRef shape, const OptionalGenerator& generator) const;
  // `t` with this shape and every parameter's plates, for an operator that draws once an element.
  at::Tensor spread(const at::Tensor& t, at::IntArrayRef shape) const;

 private:
  at::ScalarType result_dtype() const;

  FamilyName name_;
  c10::SmallVector<Derived, 3> given_;
  at::ScalarType dtype_;
  Range support_;
};

// For a family whose draws can lie closer to an end than a float can say. It draws a *latent* that
// has no such limit, such as the logarithm, and computes its density from that.
class LatentFamily : public Family {
 public:
  bool has_rsample() const override { return true; }
  ScoredDraw scored_draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator,
                         bool differentiable) const override;

 protected:
  using Family::Family;

  virtual at::Tensor draw_latent(at::IntArrayRef sample_shape,
                                 const OptionalGenerator& generator) const = 0;
  virtual Encoding encoding() const { return Encoding::kOther; }
  // Rounded, and strictly inside the support.
  virtual at::Tensor value_at(const at::Tensor& latent) const = 0;
  at::Tensor log_prob_at(const at::Tensor& latent) const override = 0;

  at::Tensor draw(at::IntArrayRef sample_shape, const OptionalGenerator& generator) const override {
    return value_at(draw_latent(sample_shape, generator));
  }
};

// On the positive numbers. The latent is the logarithm.
class PositiveFamily : public LatentFamily {
 public:
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;
  at::Tensor cdf(const at::Tensor& value) const override;
  at::Tensor log_tail(const at::Tensor& value, Tail tail) const override;

 protected:
  using LatentFamily::LatentFamily;

  virtual at::Tensor log_density(const at::Tensor& x, const at::Tensor& log_x) const = 0;
  // For positive, finite x.
  virtual at::Tensor cumulative(const at::Tensor& /*x*/) const { lacks("cdf"); }
  virtual at::Tensor log_cumulative(const at::Tensor& /*x*/, Tail /*tail*/) const { lacks("cdf"); }

  Encoding encoding() const override { return Encoding::kLog; }
  at::Tensor value_at(const at::Tensor& latent) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override {
    return log_density(latent.exp(), latent);
  }
};

// On the unit interval. The latent is the logit.
class UnitFamily : public LatentFamily {
 public:
  using Distribution::log_prob;
  at::Tensor log_prob(const at::Tensor& value) const override;

 protected:
  using LatentFamily::LatentFamily;

  // Of log(x) and log(1 - x).
  virtual at::Tensor log_density(const at::Tensor& log_x, const at::Tensor& log_rest) const = 0;

  Encoding encoding() const override { return Encoding::kLogit; }
  at::Tensor value_at(const at::Tensor& latent) const override;
  at::Tensor log_prob_at(const at::Tensor& latent) const override;
};

}  // namespace aleator::internal
