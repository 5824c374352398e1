#include "aleator/dispatch/modules/named_modules.h"

#include <torch/nn/module.h>

#include "aleator/dispatch/modules/parts.h"

namespace aleator {
namespace {

void name_tensors(const torch::nn::Module& module, const std::string& name,
                  const internal::TensorNames& names) {
  for (const auto& item : module.named_parameters(/*recurse=*/false))
    names.add(item.value(), name, item.key(), /*is_buffer=*/false);
  for (const auto& item : module.named_buffers(/*recurse=*/false))
    names.add(item.value(), name, item.key(), /*is_buffer=*/true);
  for (const auto& child : module.named_children()) {
    names.add(internal::wrapper_kept_by(*child.value()), name, child.key(),
              /*is_buffer=*/child.value()->parameters(/*recurse=*/false).empty());
    name_tensors(*child.value(), internal::dotted(name, child.key()), names);
  }
}

}  // namespace

NamedModules::NamedModules(const torch::nn::Module& model, const std::string& prefix) {
  name_tensors(model, prefix, names_);
}

}  // namespace aleator
