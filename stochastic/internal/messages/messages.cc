#include "aleator/stochastic/internal/messages/messages.h"

#include <absl/strings/str_replace.h>
#include <c10/util/Exception.h>

namespace aleator::internal {

std::string Diagnostic::text() const {
  std::vector<std::pair<std::string, std::string>> parts;
  for (const std::string& part : arguments) parts.emplace_back(c10::str("$", parts.size()), part);
  const std::string pattern = absl::StrReplaceAll(
      message->text, {{"$lost", "the gradient through '$0' may be lost or biased:"}});
  return c10::str(where, ": ", absl::StrReplaceAll(pattern, parts), " [", message->code, "]",
                  table);
}

void Diagnostic::raise() const { TORCH_CHECK(false, text()); }

}  // namespace aleator::internal
