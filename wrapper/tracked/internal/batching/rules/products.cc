// Matrix products.
#include <ATen/ops/einsum.h>
#include <ATen/ops/linear.h>

#include "aleator/wrapper/tracked/internal/batching/rules/rules.h"

namespace aleator::internal {
namespace {

// For samples of at least two dimensions.
at::Tensor matrix_product(const at::Tensor& a, const at::Tensor& b, const PlateSet& plates) {
  // `matmul` would copy each side for every index of the plates that it lacks. `einsum` does not,
  // but is laxer about the inner dimension, and multiplies without autocast where that is 1.
  constexpr int64_t kLetters = 26;
  if (plates_of(a) == plates_of(b) || plates.size() > kLetters || a.size(-1) != b.size(-2) ||
      a.size(-1) < 2) {
    const int64_t rank = std::max(a.dim(), b.dim());
    return aligned(a, plates, rank).matmul(aligned(b, plates, rank));
  }
  const auto letters = [&](const PlateSet& own) {
    std::string text;
    for (const Plate& plate : own) text += static_cast<char>('A' + plates.position(plate));
    return text;
  };
  const std::string equation = letters(plates_of(a)) + "...ij," + letters(plates_of(b)) +
                               "...jk->" + letters(plates) + "...ik";
  return at::einsum(equation, {physical_of(a), physical_of(b)}).contiguous();
}

// Rows that an `expand` repeats are multiplied once, as those of the identity that a Jacobian
// starts from are. Not if they need a gradient, which may differ between the repeats.
at::Tensor by_shared_matrix(const at::Tensor& rows, const at::Tensor& matrix) {
  if (rows.requires_grad() || rows.stride(-1) == 0 || !is_ordinary(rows) ||
      rows._fw_grad(0).defined())
    return rows.matmul(matrix);
  const at::Tensor distinct = without_repeats(rows);
  at::Tensor product = distinct.matmul(matrix);
  if (distinct.is_same(rows)) return product;
  c10::DimVector sizes(product.sizes());
  std::copy_n(rows.sizes().begin(), rows.dim() - 1, sizes.begin());
  return product.expand(sizes).contiguous();
}

// `input @ matrix + bias` as one batched product, where the matrix has all the plates. `matrix` is
// physical. Undefined for an empty tensor, or if the sizes or dtypes do not fit.
at::Tensor by_own_matrix(const at::Tensor& input, const at::Tensor& matrix, const at::Tensor& bias,
                         const PlateSet& plates) {
  if (input.numel() == 0 || matrix.numel() == 0 || input.size(-1) != matrix.size(-2) ||
      input.dtype() != matrix.dtype() || (bias.defined() && bias.dtype() != matrix.dtype()))
    return {};
  const auto count = static_cast<int64_t>(plates.count());
  const at::Tensor rows = spread(input, plates).reshape({count, -1, input.size(-1)});
  const at::Tensor matrices = matrix.flatten(0, plates.size() - 1);
  c10::DimVector sizes = plates.sizes(input.sizes());
  sizes.back() = matrix.size(-1);
  if (!bias.defined()) return rows.bmm(matrices).view(sizes);
  return spread(bias, plates).reshape({count, 1, -1}).baddbmm(rows, matrices).view(sizes);
}

std::optional<Values> matmul(const PlatedCall& call) {
  const at::Tensor& a = call.tensor(0);
  const at::Tensor& b = call.tensor(1);
  if (a.dim() == 0 || b.dim() == 0) return std::nullopt;
  // One large product rather than many small ones, where the other side is a shared matrix.
  if (call.only_plated(0) && b.dim() <= 2)
    return Values{by_shared_matrix(physical_of(a), physical_of(b))};
  if (call.only_plated(1) && a.dim() == 2 && b.dim() == 1) {
    return Values{physical_of(b).matmul(physical_of(a).t())};
  }
  at::Tensor product = matrix_product(a.dim() == 1 ? a.unsqueeze(0) : a,
                                      b.dim() == 1 ? b.unsqueeze(1) : b, call.plates());
  if (a.dim() == 1) product = product.squeeze(-2);
  if (b.dim() == 1) product = product.squeeze(-1);
  return Values{product};
}

// `mm` and `bmm`: `matmul` without its broadcasting.
template <int64_t kRank>
std::optional<Values> strict_matmul(const PlatedCall& call) {
  if (call.arguments().size() != 2) return std::nullopt;
  const at::Tensor& a = call.tensor(0);
  const at::Tensor& b = call.tensor(1);
  const bool fits = a.dim() == kRank && b.dim() == kRank && (kRank == 2 || a.size(0) == b.size(0));
  return fits ? matmul(call) : std::nullopt;
}

std::optional<Values> linear(const PlatedCall& call) {
  const at::Tensor& input = call.tensor(0);
  const at::Tensor& weight = call.tensor(1);
  const at::Tensor bias = call.arguments()[2].isTensor() ? call.tensor(2) : at::Tensor();
  if (input.dim() == 0 || weight.dim() != 2 ||
      (bias.defined() && bias.sizes() != weight.sizes().slice(0, 1))) {
    return std::nullopt;
  }
  if (call.only_plated(0)) return call.run(call.physical_arguments());
  if (plates_of(weight) == call.plates()) {
    at::Tensor output = by_own_matrix(input, physical_of(weight).mT(), bias, call.plates());
    if (output.defined()) return Values{std::move(output)};
  }
  if (bias.defined() && bias.dtype() != weight.dtype()) return std::nullopt;
  const at::Tensor product = input.matmul(weight.t());
  // Under autocast, the bias takes the product's dtype.
  const at::Tensor output = bias.defined() ? product.add(bias.to(product.scalar_type())) : product;
  return Values{physical_of(output)};
}

// As libtorch's `Linear` calls it.
std::optional<Values> addmm(const PlatedCall& call) {
  const auto is_one = [&](const char* name) {
    return call.named(name)->isInt() && call.named(name)->toInt() == 1;
  };
  const at::Tensor& bias = call.tensor(0);
  const at::Tensor& input = call.tensor(1);
  const at::Tensor& matrix = call.tensor(2);
  if (call.arguments().size() != 5 || !is_one("beta") || !is_one("alpha") || input.dim() != 2 ||
      matrix.dim() != 2 || bias.sizes() != matrix.sizes().slice(1) ||
      bias.dtype() != matrix.dtype() || matrix.layout() != at::kStrided)
    return std::nullopt;
  at::Tensor output;
  if (call.only_plated(1)) {
    output = at::linear(physical_of(input), physical_of(matrix).t(), physical_of(bias));
  } else if (plates_of(matrix) == call.plates()) {
    output = by_own_matrix(input, physical_of(matrix), bias, call.plates());
  }
  return output.defined() ? std::optional(Values{std::move(output)}) : std::nullopt;
}

}  // namespace

void add_product_rules(RuleTable& table) {
  table.add(&addmm, {"addmm"});
  table.add(&linear, {"linear"});
  table.add(&matmul, {"matmul"});
  table.add(&strict_matmul<2>, {"mm"});
  table.add(&strict_matmul<3>, {"bmm"});
}

}  // namespace aleator::internal
