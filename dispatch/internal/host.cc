#include "aleator/dispatch/internal/host.h"

#include <c10/util/Exception.h>

#include <mutex>
#include <set>

namespace aleator::internal {

void emit_warning(const std::string& message) {
  if (host.warn != nullptr) return host.warn(message);
  // torch's default handler prints, and would do so at every step of training.
  const c10::WarningHandler* handler = c10::WarningUtils::get_warning_handler();
  if (typeid(*handler) == typeid(c10::WarningHandler) && !c10::WarningUtils::get_warnAlways()) {
    constinit static std::mutex mutex;
    static auto* const printed = new std::set<std::string>();
    const std::lock_guard lock(mutex);
    if (!printed->insert(message).second) return;
  }
  TORCH_WARN(message);
}

}  // namespace aleator::internal
