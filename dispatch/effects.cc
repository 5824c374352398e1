#include "aleator/dispatch/effects.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace aleator::internal {

std::string_view aten_name(const Call& call) {
  constexpr std::string_view kPrefix = "aten::";
  const std::string_view name = call.name();
  return name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : std::string_view();
}

const c10::IValue* argument_named(const Call& call, std::string_view name) {
  const std::optional<int> index = call.schema().argumentIndexWithName(name);
  return index ? &call.arguments()[*index] : nullptr;
}

std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for_each_tensor(values, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

bool is_tensor_type(const c10::Type& type) {
  const auto parts = type.containedTypes();
  return type.kind() == c10::TypeKind::TensorType ||
         (parts.size() == 1 && is_tensor_type(*parts[0]));
}

bool returns_only_tensors(const Call& call) {
  return std::ranges::all_of(call.schema().returns(), [](const c10::Argument& result) {
    return is_tensor_type(*result.type());
  });
}

bool is_running_statistic(const c10::Argument& argument) {
  return argument.name() == "running_mean" || argument.name() == "running_var";
}

bool changes(const Call& call, size_t argument) {
  if (call.writes(argument)) return true;
  if (!is_running_statistic(call.schema().arguments()[argument])) return false;
  const c10::IValue* training = argument_named(call, "training");
  if (training == nullptr) training = argument_named(call, "use_input_stats");
  return training != nullptr ? training->toBool() : call.name() == "aten::batch_norm_update_stats";
}

std::vector<at::Tensor> targets_of(const Call& call) {
  std::vector<at::Tensor> targets;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    if (!changes(call, i)) continue;
    for_each_tensor(call.arguments()[i], [&](const at::Tensor& t) { targets.push_back(t); });
  }
  return targets;
}

std::vector<at::Tensor> shape_deciders(const Call& call) {
  const std::string_view name = aten_name(call);
  if (name == "index") {
    std::vector<at::Tensor> masks = tensors_in(call.arguments()[1]);
    std::erase_if(masks, [](const at::Tensor& index) {
      return index.scalar_type() != at::kBool && index.scalar_type() != at::kByte;
    });
    return masks;
  }
  if (name == "repeat_interleave") {
    const bool sized = !argument_named(call, "output_size")->isNone();
    return sized ? std::vector<at::Tensor>() : tensors_in(*argument_named(call, "repeats"));
  }
  if (name == "masked_select" || name == "tensor_split" || name == "_pack_padded_sequence" ||
      name == "_pad_packed_sequence") {
    return tensors_in(call.arguments()[1]);
  }
  if (name == "one_hot" && call.arguments()[1].toInt() != -1) return {};
  // torch tags the operators that the last three decompose into, but not those themselves.
  const bool varies = call.op().hasTag(at::Tag::dynamic_output_shape) || name == "argwhere" ||
                      name == "nonzero_numpy" || (name == "where" && call.arguments().size() == 1);
  return varies ? tensors_in(call.arguments()) : std::vector<at::Tensor>();
}

}  // namespace aleator::internal
