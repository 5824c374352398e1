// A new wrapper type: tensors that know their power of length, so metres and areas cannot be added.
#include <ATen/ops/full.h>

#include <iostream>

#include "aleator/dispatch/wrapper.h"

namespace al = aleator;

struct UnitsType : al::WrapperType {
  UnitsType() : WrapperType("units") {}
  std::optional<al::Values> handle(const al::Call& call) const override;
} const units_type;

struct Units : al::Wrapper {
  Units(at::Tensor value, int power) : Wrapper(units_type, std::move(value)), power(power) {}
  at::Tensor rewrap(at::Tensor other) const override { return make<Units>(other, power); }
  int power;
};

std::optional<al::Values> UnitsType::handle(const al::Call& call) const {
  const bool product = call.name() == "aten::mul";
  if (!product && call.name() != "aten::add" && call.name() != "aten::sum") return std::nullopt;

  std::vector<int> powers;
  const al::Values arguments = al::map_tensors(call.arguments(), [&](const at::Tensor& t) {
    const auto* units = dynamic_cast<const Units*>(al::Wrapper::of(t));
    powers.push_back(units != nullptr ? units->power : 0);
    return units != nullptr ? units->inner() : t;
  });
  TORCH_CHECK(product || powers[0] == powers.back(), "cannot add m^", powers[0], " and m^",
              powers[1]);
  const int power = powers[0] + (product && powers.size() > 1 ? powers[1] : 0);
  return al::map_tensors(call.run(arguments),
                         [&](const at::Tensor& t) { return al::Wrapper::make<Units>(t, power); });
}

int main() {
  const at::Tensor side = al::Wrapper::make<Units>(at::full({2}, 3.0), 1);
  const at::Tensor area = side.mul(side).sum();
  const auto* units = dynamic_cast<const Units*>(al::Wrapper::of(area));
  std::cout << units->inner().item<float>() << " m^" << units->power << "\n";
  try {
    (void)area.add(side);
  } catch (const c10::Error& error) {
    std::cout << error.msg() << "\n";
  }
}
