#include "aleator/dispatch/program/internal/fusion/source.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "aleator/dispatch/kernels/internal/portable_text.h"
#include "aleator/dispatch/program/internal/fusion/nest_printer.h"

namespace aleator::internal {

std::string source_of(c10::ArrayRef<FusedKernel> kernels, int64_t vector_bytes) {
  std::string text;
  for (const absl::string_view line : absl::StrSplit(portable_text(), '\n')) {
    if (!absl::StartsWith(line, "#include") && !absl::StartsWith(line, "#pragma once"))
      absl::StrAppend(&text, line, "\n");
  }
  text += "namespace aleator::internal::primitives {\n";
  std::string names;
  for (size_t i = 0; i < kernels.size(); ++i) {
    absl::StrAppend(&names, "kernel", i, ", ");
    absl::StrAppend(&text, "static bool kernel", i,
                    "(char* const* arguments, const Runtime& runtime) {\n");
    for (size_t k = 0; k < kernels[i].variables.size(); ++k) {
      const Variable& variable = kernels[i].variables[k];
      if (variable.home != Variable::Home::kStack) continue;
      absl::StrAppend(&text, "alignas(32) ", element_type(variable.dtype), " stack", k, "[",
                      variable.number / c10::elementSize(variable.dtype), "];\n");
    }
    for (const Nest& nest : kernels[i].nests)
      text += nest_text(nest, kernels[i].variables, vector_bytes);
    text += "return false;\n}\n";
  }
  return absl::StrCat(text, "extern \"C\" const Entry aleator_kernels[] = {", names, "};\n}\n");
}

}  // namespace aleator::internal
