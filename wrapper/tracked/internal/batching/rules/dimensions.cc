// Operators that name dimensions: count them past the plates.
#include <ATen/Version.h>

#include "aleator/wrapper/tracked/internal/batching/rules/rules.h"

namespace aleator::internal {
namespace {

bool names_dimensions(const c10::Argument& argument) {
  const std::string& name = argument.name();
  return name == "dim" || name == "dims" || name == "dim0" || name == "dim1" ||
         name == "start_dim" || name == "end_dim";
}

c10::DimVector dims_between(int64_t first, int64_t end) {
  c10::DimVector dims;
  for (int64_t dim = first; dim < end; ++dim) dims.push_back(dim);
  return dims;
}

// Shifts every dimension in `arguments`, which must lie within `rank`. Fails if none is named.
bool shift_dimensions(const PlatedCall& call, int64_t rank, Values& arguments) {
  bool valid = true;
  bool any = false;
  const auto shift = [&](int64_t dim) {
    any = true;
    valid = valid && dim >= -rank && dim < rank;
    return (dim < 0 ? dim + rank : dim) + call.plates().size();
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!names_dimensions(call.schema().arguments()[i])) continue;
    if (arguments[i].isInt()) {
      arguments[i] = shift(arguments[i].toInt());
    } else if (arguments[i].isIntList()) {
      std::vector<int64_t> dims = arguments[i].toIntVector();
      std::ranges::transform(dims, dims.begin(), shift);
      arguments[i] = dims;
    }
  }
  return valid && any;
}

// `kAdded` is the number of dimensions that the operator inserts.
template <int64_t kAdded>
std::optional<Values> along(const PlatedCall& call) {
  if (!call.only_plated(0)) return std::nullopt;
  Values arguments = call.physical_arguments();
  if (!shift_dimensions(call, call.tensor(0).dim() + kAdded, arguments)) return std::nullopt;
  return call.run(std::move(arguments));
}

// On the CPU, torch's kernel for the last dimension is several times slower on rows that do not
// fill a vector register. A few classes for each of many data are such rows, so they go first.
std::optional<Values> log_softmax(const PlatedCall& call) {
  constexpr int64_t kManyRows = 1 << 9;
  static const int64_t floats_in_register = at::get_cpu_capability() == "AVX512" ? 16 : 8;
  const at::Tensor& self = call.tensor(0);
  if (!self.is_cpu() || self.scalar_type() != at::kFloat || self.dim() != 1 ||
      self.size(0) >= floats_in_register || call.plates().count() < kManyRows ||
      !call.arguments()[1].isInt() || !call.arguments()[2].isNone() ||
      (call.arguments()[1].toInt() != 0 && call.arguments()[1].toInt() != -1)) {
    return along<0>(call);
  }
  return Values{physical_of(self).movedim(-1, 0).log_softmax(0).movedim(0, -1).contiguous()};
}

// For operators whose tensors all have one rank, and must all have every plate.
template <int64_t kAdded>
std::optional<Values> along_together(const PlatedCall& call) {
  const std::vector<at::Tensor> tensors = tensors_in(call.arguments());
  const int64_t rank = tensors[0].dim();
  if (std::ranges::any_of(tensors, [&](const at::Tensor& t) { return t.dim() != rank; })) {
    return std::nullopt;
  }
  Values arguments = map_tensors(
      call.arguments(), [&](const at::Tensor& tensor) { return spread(tensor, call.plates()); });
  if (!shift_dimensions(call, rank + kAdded, arguments)) return std::nullopt;
  return call.run(std::move(arguments));
}

// A tensor with at least one dimension to reduce, and those dimensions.
std::pair<at::Tensor, c10::DimVector> whole_sample(const PlatedCall& call) {
  const at::Tensor& self = call.tensor(0);
  const at::Tensor physical = self.dim() == 0 ? physical_of(self).unsqueeze(-1) : physical_of(self);
  return {physical, dims_between(call.plates().size(), physical.dim())};
}

// For reductions over a list of dimensions, where no list means all of them.
std::optional<Values> reduce_list(const PlatedCall& call) {
  const std::optional<int> index = call.schema().argumentIndexWithName("dim");
  if (!index || !call.only_plated(0)) return std::nullopt;
  const c10::IValue& dims = call.arguments()[*index];
  if (!dims.isNone() && !(dims.isIntList() && dims.toListRef().empty())) return along<0>(call);
  if (call.tensor(0).dim() == 0) return std::nullopt;
  Values arguments = call.physical_arguments();
  arguments[*index] = at::IntArrayRef(whole_sample(call).second);
  return call.run(std::move(arguments));
}

std::optional<Values> sum_or_mean(const PlatedCall& call) {
  if (call.named("dim") != nullptr) return reduce_list(call);
  const auto [physical, dims] = whole_sample(call);
  const auto dtype = call.arguments()[1].toOptional<at::ScalarType>();
  return Values{aten_name(call) == "sum" ? physical.sum(dims, false, dtype)
                                         : physical.mean(dims, false, dtype)};
}

// Over a whole sample, ties share the gradient, as they do in `amax`.
std::optional<Values> max_or_min(const PlatedCall& call) {
  if (call.arguments().size() > 1) return along<0>(call);
  const auto [physical, dims] = whole_sample(call);
  return Values{aten_name(call) == "max" ? physical.amax(dims) : physical.amin(dims)};
}

std::optional<Values> all_or_any(const PlatedCall& call) {
  if (call.named("dim") != nullptr) return along<0>(call);
  const auto [physical, dims] = whole_sample(call);
  return Values{aten_name(call) == "all" ? physical.all(dims) : physical.any(dims)};
}

std::optional<Values> squeeze(const PlatedCall& call) {
  if (call.named("dim") != nullptr) return along<0>(call);
  const at::Tensor& physical = physical_of(call.tensor(0));
  return Values{physical.squeeze(dims_between(call.plates().size(), physical.dim()))};
}

std::optional<Values> permute(const PlatedCall& call) {
  Values arguments = call.physical_arguments();
  if (!shift_dimensions(call, call.tensor(0).dim(), arguments)) return std::nullopt;
  c10::DimVector order = dims_between(0, call.plates().size());
  order.append(arguments[1].toDimVector());
  return Values{arguments[0].toTensor().permute(order)};
}

std::optional<Values> transpose_matrix(const PlatedCall& call) {
  const int64_t rank = call.tensor(0).dim();
  if (rank < 2 || (rank > 2 && aten_name(call) != "mT")) return std::nullopt;
  return Values{physical_of(call.tensor(0)).transpose(-2, -1)};
}

}  // namespace

void add_dimension_rules(RuleTable& table) {
  table.add(&sum_or_mean, {"sum", "mean"});
  table.add(&all_or_any, {"all", "any"});
  table.add(&reduce_list, {"amax", "amin", "linalg_vector_norm", "nansum", "std", "var"});
  table.add(&along<0>, {"argmax", "argmin", "logsumexp", "prod"});
  table.add(&max_or_min, {"max", "min"});
  table.add(&along<0>, {"_log_softmax", "_softmax", "argsort", "cumprod", "cumsum", "flip", "glu",
                        "index_select", "logcumsumexp", "roll", "softmax", "sort", "topk"});
  table.add(&along<0>, {"chunk", "flatten", "narrow", "select", "slice", "split",
                        "split_with_sizes", "transpose", "unbind", "unflatten"});
  table.add(&along<1>, {"unsqueeze"});
  table.add(&log_softmax, {"log_softmax"});
  table.add(&squeeze, {"squeeze"});
  table.add(&permute, {"permute"});
  table.add(&transpose_matrix, {"mT", "numpy_T", "t"});
  table.add(&along_together<0>, {"cat", "gather", "scatter", "scatter_add"});
  table.add(&along_together<1>, {"stack"});
}

}  // namespace aleator::internal
