#include "aleator/wrapper/tracked/print.h"

#include <absl/strings/str_join.h>

#include <sstream>

#include "aleator/dispatch/mode.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator {

std::ostream& internal::print(std::ostream& out, const at::Tensor& t) {
  constexpr int64_t kLineWidth = 80;  // torch's
  const Wrapper* wrapper = Wrapper::of(t);
  if (wrapper == nullptr) return at::print(out, t, kLineWidth);
  const ModesVisible no_modes(nullptr);
  const TensorLock lock(t);
  dependence_of(t).report_export();
  print(out, wrapper->values());
  if (Tracked::of(t) == nullptr) {
    out << "\n[ " << wrapper->type().name();
    if (const c10::intrusive_ptr<Description> description = wrapper->describe()) {
      for (const Property& property : description->properties()) {
        out << "; " << property.name << ": " << absl::StrJoin(property.values, ", ");
      }
    }
    return out << " ]";
  }
  return out << "\n[ sample: " << t.sizes() << "; plates: [" << plates_of(t) << "]; tags: ["
             << absl::StrJoin(tags(t), ", ") << "] ]";
}

std::string to_string(const at::Tensor& t) {
  std::ostringstream out;
  internal::print(out, t);
  return out.str();
}

}  // namespace aleator
