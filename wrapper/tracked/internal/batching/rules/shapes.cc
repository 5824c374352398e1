// Operators that take a shape: put the plates' sizes in front of it.
#include "aleator/wrapper/tracked/internal/batching/rules/rules.h"

namespace aleator::internal {
namespace {

std::optional<Values> with_sizes(const PlatedCall& call) {
  // `view` also has an overload that takes a dtype.
  if (!call.arguments()[1].isIntList()) return std::nullopt;
  Values arguments = call.physical_arguments();
  arguments[1] = at::IntArrayRef(call.plates().sizes(call.arguments()[1].toDimVector()));
  return call.run(std::move(arguments));
}

at::Tensor expanded(const at::Tensor& self, at::IntArrayRef sizes, const PlateSet& plates) {
  const auto rank = static_cast<int64_t>(sizes.size());
  TORCH_CHECK(rank >= self.dim());
  // A new dimension has no size to keep.
  TORCH_CHECK(std::ranges::count(sizes.slice(0, rank - self.dim()), -1) == 0);
  return aligned(self, plates, rank).expand(plates.sizes(sizes));
}

std::optional<Values> expand(const PlatedCall& call) {
  return Values{expanded(call.tensor(0), call.arguments()[1].toDimVector(), call.plates())};
}

std::optional<Values> expand_as(const PlatedCall& call) {
  return Values{expanded(call.tensor(0), call.tensor(1).sizes(), call.plates())};
}

std::optional<Values> view_as(const PlatedCall& call) {
  const at::Tensor physical = spread(call.tensor(0), call.plates());
  const c10::DimVector sizes = call.plates().sizes(call.tensor(1).sizes());
  return Values{aten_name(call) == "view_as" ? physical.view(sizes) : physical.reshape(sizes)};
}

// The offset is that of the first sample, as `storage_offset()` reports it.
std::optional<Values> as_strided(const PlatedCall& call) {
  const at::Tensor& self = call.tensor(0);
  const at::Tensor& physical = physical_of(self);
  const c10::DimVector sizes = call.arguments()[1].toDimVector();
  c10::DimVector strides = call.arguments()[2].toDimVector();
  const int64_t offset = call.arguments()[3].toOptional<int64_t>().value_or(self.storage_offset());
  const int64_t start = offset - self.storage_offset();
  const bool within = self.is_non_overlapping_and_dense() && sizes.size() == strides.size() &&
                      start >= 0 && start + extent_of(sizes, strides) <= self.numel();
  if (!within) return std::nullopt;
  const at::IntArrayRef plate_strides = physical.strides().slice(0, call.plates().size());
  strides.insert(strides.begin(), plate_strides.begin(), plate_strides.end());
  return Values{physical.as_strided(call.plates().sizes(sizes), strides, offset)};
}

}  // namespace

void add_shape_rules(RuleTable& table) {
  table.add(&with_sizes,
            {"_unsafe_view", "new_empty", "new_full", "new_ones", "new_zeros", "reshape", "view"});
  table.add(&expand, {"broadcast_to", "expand"});
  table.add(&as_strided, {"as_strided"});
  table.add(&expand_as, {"expand_as"});
  table.add(&view_as, {"reshape_as", "view_as"});
}

}  // namespace aleator::internal
