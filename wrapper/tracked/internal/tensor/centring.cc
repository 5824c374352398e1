#include "aleator/wrapper/tracked/internal/tensor/centring.h"

#include "aleator/dispatch/internal/operators.h"
#include "aleator/wrapper/tracked/interface/linear_form.h"
#include "aleator/wrapper/tracked/internal/tensor/linear_form.h"

namespace aleator::internal {
namespace {

const Centring* centring_of(const c10::IValue& value) {
  const Tracked* tracked = value.isTensor() ? Tracked::of(value.toTensor()) : nullptr;
  const Centring* centring = tracked != nullptr ? tracked->centring.get() : nullptr;
  return centring != nullptr && centring->writes == write_count(value.toTensor()) ? centring
                                                                                  : nullptr;
}

Centring times(Centring centring, double scale) {
  centring.own *= scale;
  centring.mean *= scale;
  return centring;
}

// `known + scale * other`.
std::optional<Centring> plus(Centring known, double scale, const c10::IValue& other) {
  if (const Centring* second = centring_of(other)) {
    if (second->plate != known.plate) return std::nullopt;
    if (known.is_centred() && second->is_centred()) return known;
    if (second->x != known.x || second->writes_to_x != known.writes_to_x) return std::nullopt;
    known.own += scale * second->own;
    known.mean += scale * second->mean;
    return known;
  }
  if (!other.isTensor() || other.toTensor().unsafeGetTensorImpl() != known.x._unsafe_get_target() ||
      write_count(other.toTensor()) != known.writes_to_x)
    return std::nullopt;
  known.own += scale;
  return known;
}

std::optional<Centring> centring_of_product(const c10::IValue& first, const c10::IValue& factor,
                                            bool divides) {
  const Centring* known = centring_of(first);
  if (known == nullptr) return std::nullopt;
  if (const std::optional<double> number = number_in(factor))
    return times(*known, divides ? 1 / *number : *number);
  if (!known->is_centred() || plates_of(factor.toTensor()).contains(known->plate))
    return std::nullopt;
  Centring product = *known;
  product.x.reset();
  return product;
}

}  // namespace

void set_mean(const at::Tensor& result, const at::Tensor& x, const Plate& plate, double multiple) {
  if (is_weighted(plate) || !plates_of(x).contains(plate) || plate.size() < 2) return;
  set_centring(result, {.plate = plate,
                        .x = decltype(Centring::x)(x.getIntrusivePtr()),
                        .writes_to_x = write_count(x),
                        .mean = multiple});
}

void set_centring(const at::Tensor& t, Centring centring) {
  centring.writes = write_count(t);
  Tracked::of(t)->centring = std::make_shared<Centring>(std::move(centring));
}

std::optional<Centring> centring_of_call(const Call& call) {
  if (argument_named(call, "out") != nullptr) return std::nullopt;
  std::string_view name = aten_name(call);
  if (name.ends_with('_')) name.remove_suffix(1);
  const c10::ArrayRef<c10::IValue> arguments = call.arguments();
  const Centring* first = centring_of(arguments[0]);
  if (name == "add" || name == "sub") {
    const double scale = number_in(arguments[2]).value_or(1) * (name == "add" ? 1 : -1);
    if (first != nullptr) return plus(*first, scale, arguments[1]);
    const Centring* second = centring_of(arguments[1]);
    return second != nullptr ? plus(times(*second, scale), 1, arguments[0]) : std::nullopt;
  }
  if (name == "mul" || (name == "div" && !is_piecewise_constant(call))) {
    std::optional<Centring> product =
        centring_of_product(arguments[0], arguments[1], name == "div");
    return product || name == "div" ? product
                                    : centring_of_product(arguments[1], arguments[0], false);
  }
  if (first == nullptr) return std::nullopt;
  if (name == "neg") return times(*first, -1);
  const bool is_linear = name == "sum" || name == "mean";
  if (name == "clone" || name == "detach" || (is_linear && first->is_centred())) return *first;
  return std::nullopt;
}

std::optional<Plate> centred_along(const at::Tensor& t) {
  const Centring* centring = centring_of(t);
  return centring != nullptr && centring->is_centred() ? std::optional(centring->plate)
                                                       : std::nullopt;
}

}  // namespace aleator::internal
