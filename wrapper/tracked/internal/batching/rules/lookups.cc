// `table[z]`, where only the index has plates: they lead the result as they lead the index.
#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/wrapper/tracked/internal/batching/rules/rules.h"

namespace aleator::internal {
namespace {

// The backward pass of `index` is slow on small tensors. Undefined if it declines.
at::Tensor few_rows(const at::Tensor& table, const at::Tensor& index) {
  constexpr int64_t kMostRows = 1 << 10;
  if (index.dim() != 1 || index.numel() > kMostRows || !index.is_contiguous() ||
      !is_plain_memory(index) || !is_plain_memory(table) || !table.is_contiguous() ||
      !FastPathScope::take(FastPath::kLookUp)) {
    return {};
  }
  const auto* rows = index.const_data_ptr<int64_t>();
  bool is_whole = index.numel() == table.size(0);
  for (int64_t i = 0; i < index.numel(); ++i) {
    if (rows[i] < 0) return {};
    is_whole &= rows[i] == i;
  }
  return is_whole ? table.clone() : table.index_select(0, index);
}

std::optional<Values> look_up(const PlatedCall& call) {
  const c10::ArrayRef<c10::IValue> indices = call.arguments()[1].toListRef();
  if (indices.size() != 1 || !indices[0].isTensor() || !plates_of(call.tensor(0)).empty() ||
      call.tensor(0).dim() == 0 || indices[0].toTensor().scalar_type() != at::kLong) {
    return std::nullopt;
  }
  at::Tensor rows = few_rows(physical_of(call.tensor(0)), physical_of(indices[0].toTensor()));
  return rows.defined() ? Values{std::move(rows)} : call.run(call.physical_arguments());
}

}  // namespace

void add_lookup_rules(RuleTable& table) { table.add(&look_up, {"index"}); }

}  // namespace aleator::internal
