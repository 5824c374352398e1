#include "aleator/wrapper/tracked/internal/call/routing.h"

#include <ATen/ExpandUtils.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/ops/cat.h>

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/internal/transforms.h"

namespace aleator::internal {
namespace {

// Copying this many elements takes about as long as the calls that each matrix costs otherwise.
constexpr int64_t kElementsForEachProduct = 1 << 14;

size_t open_checkpoints() { return at::SavedTensorDefaultHooks::get_tls_state().stack.size(); }

const Selection* selection_of(const at::Tensor& t) {
  const Tracked* tracked = Tracked::of(t);
  const Selection* selection = tracked != nullptr ? tracked->selection() : nullptr;
  // A checkpoint must repeat what it did, and a selection from outside may be copied by then.
  if (selection == nullptr || selection->checkpoints != open_checkpoints()) return nullptr;
  // A custom Function or `requires_grad_` may have given it a history that the table lacks.
  return t.requires_grad() == selection->table.requires_grad() ? selection : nullptr;
}

// Multiplies the rows that chose one matrix in one product.
// [N, m, i] by table [choices, i, o] at index [N] -> [N, m, o].
at::Tensor multiply_by_choice(const at::Tensor& rows, const at::Tensor& table,
                              const at::Tensor& index) {
  const at::Tensor order = index.argsort(/*stable=*/true, 0, false);
  const at::Tensor counts = index.bincount({}, table.size(0)).cpu();
  const std::vector<at::Tensor> groups = rows.index_select(0, order).split_with_sizes(
      at::IntArrayRef(counts.const_data_ptr<int64_t>(), counts.numel()));
  const std::vector<at::Tensor> matrices = table.unbind();
  std::vector<at::Tensor> products;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].size(0) > 0) products.push_back(groups[i].matmul(matrices[i]));
  }
  return at::cat(products).index_select(0, order.argsort());
}

// `matmul`, physically. Undefined unless the shapes fit.
at::Tensor routed_product(const at::Tensor& a, const at::Tensor& b, const PlateSet& plates) {
  const bool on_left = selection_of(a) != nullptr;
  const at::Tensor& chosen = on_left ? a : b;
  const at::Tensor& other = on_left ? b : a;
  if (selection_of(chosen) == nullptr || other.dim() == 0 || selection_of(other) != nullptr ||
      !is_ordinary(physical_of(other)))
    return {};
  // chosen @ other is the transpose of other.mT @ chosen.mT.
  const Selection selection = *selection_of(chosen);
  const bool flips = on_left != selection.transposed;
  const int64_t inner = selection.table.size(flips ? 2 : 1);
  const at::Tensor rows = other.dim() == 1 ? other.unsqueeze(0) : on_left ? other.mT() : other;
  const at::IntArrayRef own_batch = chosen.sizes().slice(0, chosen.dim() - 2);
  const at::IntArrayRef other_batch = rows.sizes().slice(0, rows.dim() - 2);
  if (rows.size(-1) != inner || rows.numel() == 0 || !at::are_expandable(own_batch, other_batch))
    return {};

  const c10::DimVector batch = at::infer_size_dimvector(own_batch, other_batch);
  c10::DimVector sizes = plates.sizes(batch);
  const at::Tensor index =
      aligned(make_tracked(selection.index, plates_of(chosen), {}), plates, std::ssize(batch))
          .expand(sizes);
  sizes.append({rows.size(-2), inner});
  const at::Tensor all_rows = aligned(rows, plates, std::ssize(batch) + 2).expand(sizes);
  at::Tensor product = multiply_by_choice(
      all_rows.flatten(0, -3), flips ? selection.table.mT() : selection.table, index.flatten());
  if (selection.check_no_hooks && product.requires_grad())
    product.register_hook([check = selection.check_no_hooks](const at::Tensor&) { check(); });
  sizes.back() = product.size(-1);
  product = product.view(sizes);
  return other.dim() == 1 ? product.squeeze(-2) : on_left ? product.mT().contiguous() : product;
}

bool transposes_matrix(const PlatedCall& call) {
  const std::string_view name = aten_name(call);
  if (name == "mT" || name == "t" || name == "numpy_T") return true;
  if (name != "transpose" || !call.arguments()[1].isInt()) return false;
  const auto from_end = [&](size_t i) {
    const int64_t dim = call.arguments()[i].toInt();
    return dim < 0 ? dim : dim - 2;
  };
  return std::minmax({from_end(1), from_end(2)}) == std::pair<int64_t, int64_t>(-2, -1);
}

}  // namespace

std::optional<Values> defer_selection(const PlatedCall& call) {
  if (call.name() != "aten::index" || call.schema().is_mutable()) return std::nullopt;
  const at::Tensor& table = call.tensor(0);
  const c10::ArrayRef<c10::IValue> indices = call.arguments()[1].toListRef();
  if (table.dim() != 3 || indices.size() != 1 || !indices[0].isTensor() || call.plates().empty() ||
      !is_ordinary(table) || !table.is_floating_point() || table.is_meta() ||
      table._fw_grad(0).defined() || in_transform()) {
    return std::nullopt;
  }
  const at::Tensor& index = physical_of(indices[0].toTensor());
  const int64_t choices = table.size(0);
  const int64_t products = std::min(choices, index.numel());
  if (index.scalar_type() != at::kLong || !is_ordinary(index) || index.device() != table.device() ||
      products == 0 || choices > 4 * index.numel() ||
      index.numel() / products * table.size(1) * table.size(2) < kElementsForEachProduct ||
      !index.ge(-choices).logical_and(index.lt(choices)).all().item<bool>() ||
      !FastPathScope::take(FastPath::kRouting)) {
    return std::nullopt;
  }
  return Values{Tracked::make_deferred({.table = table.clone(),
                                        .index = index.remainder(choices),
                                        .checkpoints = open_checkpoints()},
                                       call.plates(), call.dependence())};
}

std::optional<Values> run_on_selection(const PlatedCall& call) {
  if (call.schema().is_mutable() || in_transform() || !call.arguments()[0].isTensor())
    return std::nullopt;
  const at::Tensor& a = call.tensor(0);
  // The two will not share memory, which only a write could tell; and `table[z]` takes none.
  if (selection_of(a) != nullptr && a.dim() == 2 && transposes_matrix(call)) {
    Selection selection = *selection_of(a);
    selection.transposed = !selection.transposed;
    const at::Tensor view =
        Tracked::make_deferred(std::move(selection), call.plates(), call.dependence());
    Tracked::of(view)->stand_for(Tracked::of(view)->selection()->table,
                                 c10::List<std::optional<at::Tensor>>());
    return Values{view};
  }
  const std::string_view name = aten_name(call);
  if (name != "matmul" && name != "linear" && name != "mv" && name != "mm") return std::nullopt;
  const at::Tensor& b = call.tensor(1);
  if (name == "linear") {
    const at::Tensor bias = call.arguments()[2].isTensor() ? call.tensor(2) : at::Tensor();
    if (selection_of(b) == nullptr || b.dim() != 2 || a.dim() == 0 || a.size(-1) != b.size(1) ||
        (bias.defined() && (bias.sizes() != b.sizes().slice(0, 1) || bias.dtype() != b.dtype()))) {
      return std::nullopt;
    }
    const at::Tensor product = a.matmul(b.t());
    return Values{bias.defined() ? product.add(bias.to(product.scalar_type())) : product};
  }
  if (name != "matmul" &&
      (call.arguments().size() != 2 || a.dim() != 2 || b.dim() != (name == "mv" ? 1 : 2)))
    return std::nullopt;
  at::Tensor product = routed_product(a, b, call.plates());
  if (!product.defined()) return std::nullopt;
  return Values{fresh_result(std::move(product), call.plates(), call.dependence())};
}

}  // namespace aleator::internal
