#include "aleator/wrapper/tracked/internal/tensor/linear_form.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/grad_mode.h>
#include <c10/util/accumulate.h>
#include <torch/csrc/autograd/function.h>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/interface/tensors.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {
namespace {

constexpr size_t kMostTerms = 8;

// The terms' gradients would go round the hook.
bool is_hooked(const at::Tensor& t) {
  const auto& node = t.grad_fn();
  return node && (!node->tensor_pre_hooks().empty() || !node->retains_grad_hooks().empty());
}

bool can_have_form(const at::Tensor& t) {
  return at::GradMode::is_enabled() && Tracked::of(t) != nullptr && t.is_floating_point() &&
         !physical_of(t).is_inference();
}

// A copy with no form of its own.
at::Tensor total_of_elements(const at::Tensor& t) {
  const at::Tensor alias = make_tracked(physical_of(t), plates_of(t), dependence_of(t));
  return alias.sum(c10::promoteTypes(t.scalar_type(), at::kFloat));
}

LinearForm form_or_term(const c10::IValue& value) {
  if (const std::optional<double> number = number_in(value)) return {.constant = *number};
  if (const LinearForm* known = linear_form_of(value.toTensor())) return *known;
  LinearForm form;
  form.terms.push_back({total_of_elements(value.toTensor())});
  return form;
}

LinearForm scaled(LinearForm form, double scale) {
  for (LinearForm::Term& term : form.terms) term.scale *= scale;
  form.constant *= scale;
  return form;
}

LinearForm with_constant_as_term(LinearForm form) {
  if (form.constant == 0) return form;
  const at::Tensor& like = physical_of(form.terms[0].value);
  form.terms.push_back({like.new_full({}, std::exchange(form.constant, 0))});
  return form;
}

std::optional<LinearForm> added(LinearForm form, const LinearForm& other) {
  form.constant += other.constant;
  for (const LinearForm::Term& term : other.terms) {
    auto* alike = std::ranges::find_if(form.terms, [&](const LinearForm::Term& known) {
      return !known.over && !term.over && known.summed == term.summed && known.scale != 0;
    });
    if (alike == form.terms.end()) {
      form.terms.push_back(term);
    } else {
      alike->value = alike->value.add(term.value, term.scale / alike->scale);
    }
  }
  return form.terms.size() <= kMostTerms ? std::optional(std::move(form)) : std::nullopt;
}

std::optional<LinearForm> form_of_product(const c10::IValue& linear, const c10::IValue& other,
                                          bool divides) {
  const LinearForm* form = linear.isTensor() ? linear_form_of(linear.toTensor()) : nullptr;
  if (form == nullptr) return std::nullopt;
  if (const std::optional<double> number = number_in(other))
    return scaled(*form, divides ? 1 / *number : *number);
  if (other.toTensor().numel() != 1 || other.toTensor().is_complex()) return std::nullopt;
  const at::Tensor total = total_of_elements(other.toTensor());
  const at::Tensor factor = divides ? total.reciprocal() : total;
  LinearForm product = with_constant_as_term(*form);
  for (LinearForm::Term& term : product.terms) {
    term.value = term.value.mul(factor);
    if (term.over) term.factor = term.factor.defined() ? term.factor.mul(factor) : factor;
  }
  return product;
}

// `a * first + b * second`. Broadcasting repeats the elements of the smaller.
std::optional<LinearForm> form_of_addition(const c10::IValue& first, double a,
                                           const c10::IValue& second, double b) {
  const auto sizes = [](const c10::IValue& value) {
    return value.isTensor() ? value.toTensor().sizes() : at::IntArrayRef();
  };
  if (!at::are_expandable(sizes(first), sizes(second))) return std::nullopt;
  const auto count = static_cast<double>(
      c10::multiply_integers(at::infer_size_dimvector(sizes(first), sizes(second))));
  if (count == 0) return std::nullopt;
  const auto side = [&](const c10::IValue& value, double scale) {
    const auto own = static_cast<double>(c10::multiply_integers(sizes(value)));
    return scaled(form_or_term(value), scale * count / own);
  };
  return added(side(first, a), side(second, b));
}

}  // namespace

std::optional<double> number_in(const c10::IValue& value) {
  if (value.isTensor() && !value.toTensor().unsafeGetTensorImpl()->is_wrapped_number())
    return std::nullopt;
  if (value.isTensor()) return value.toTensor().item<double>();
  if (value.isBool()) return value.toBool();
  if (value.isInt()) return static_cast<double>(value.toInt());
  return value.isDouble() ? value.toDouble() : 0;
}

const LinearForm* linear_form_of(const at::Tensor& t) {
  const Tracked* tracked = Tracked::of(t);
  const LinearForm* form = tracked != nullptr ? tracked->form.get() : nullptr;
  if (form == nullptr || tracked->has_aliases()) return nullptr;
  const at::Tensor& physical = tracked->inner();
  const bool holds = physical._version() == form->version &&
                     tracked->writes_by_aliases() == form->writes_by_aliases &&
                     physical.grad_fn().get() == form->node && !is_hooked(physical) &&
                     !is_hooked(t);
  return holds ? form : nullptr;
}

void set_linear_form(const at::Tensor& t, std::optional<LinearForm> form) {
  if (!form || !can_have_form(t)) return;
  form->version = physical_of(t)._version();
  form->writes_by_aliases = Tracked::of(t)->writes_by_aliases();
  form->node = physical_of(t).grad_fn().get();
  Tracked::of(t)->form = std::make_shared<LinearForm>(std::move(*form));
}

std::optional<LinearForm> form_of_sum(const at::Tensor& t, const Plate& plate, double weight) {
  if (!can_have_form(t) || !dependence_of(t).has_owner() || !plates_of(t).contains(plate) ||
      is_of_samples(plate) || !has_equal_weights(plate) || plate.size() == 0) {
    return std::nullopt;
  }
  LinearForm form = scaled(form_or_term(t), weight);
  const auto count = static_cast<double>(plate.size());
  form.constant *= count;
  for (LinearForm::Term& term : form.terms) {
    if (plates_of(term.value).contains(plate)) {
      term.summed.add(plate, "sum");
    } else {
      term.scale *= count;
    }
  }
  return form;
}

std::optional<LinearForm> form_of_group(const at::Tensor& t, const Plate& plate,
                                        const at::Tensor& result, bool is_max) {
  if (!can_have_form(t) || !plates_of(t).contains(plate) || plate.ordered() ||
      !has_equal_weights(plate) || plate.size() == 0)
    return std::nullopt;
  const at::Tensor copy = make_tracked(physical_of(t).clone(), plates_of(t), dependence_of(t));
  return LinearForm{.terms = {{total_of_elements(result), 1, {}, plate, copy, {}, is_max}}};
}

std::optional<LinearForm> form_of_call(const Call& call, const PlateSet& plates) {
  if (!at::GradMode::is_enabled()) return std::nullopt;
  const PlateSet all = with_contexts(plates);
  bool any = false;
  bool fits = true;
  for_each_tensor(call.arguments(), [&](const at::Tensor& t) {
    fits &= !t.is_complex();
    const LinearForm* form = linear_form_of(t);
    if (form == nullptr) return;
    any = true;
    for (const LinearForm::Term& term : form->terms)
      fits &= term.summed.without(all) == term.summed && !(term.over && all.contains(*term.over));
  });
  if (!any || !fits || argument_named(call, "out") != nullptr) return std::nullopt;

  std::string_view name = aten_name(call);
  if (name.ends_with('_')) name.remove_suffix(1);
  const c10::ArrayRef<c10::IValue> arguments = call.arguments();
  if (name == "add" || name == "sub" || name == "rsub") {
    const double alpha = number_in(arguments[2]).value_or(1);
    return name == "rsub"
               ? form_of_addition(arguments[0], -alpha, arguments[1], 1)
               : form_of_addition(arguments[0], 1, arguments[1], name == "add" ? alpha : -alpha);
  }
  if (name == "mul" || (name == "div" && !is_piecewise_constant(call))) {
    std::optional<LinearForm> form = form_of_product(arguments[0], arguments[1], name == "div");
    return form || name == "div" ? form : form_of_product(arguments[1], arguments[0], false);
  }
  const bool is_copy = name == "clone" || name == "to" || name == "_to_copy";
  if (name != "neg" && name != "sum" && name != "mean" && !is_copy) return std::nullopt;
  if (linear_form_of(arguments[0].toTensor()) == nullptr) return std::nullopt;
  if (name == "mean" && argument_named(call, "dim") != nullptr) return std::nullopt;
  const auto count = static_cast<double>(arguments[0].toTensor().numel());
  return scaled(form_or_term(arguments[0]), name == "neg" ? -1 : name == "mean" ? 1 / count : 1);
}

}  // namespace aleator::internal
