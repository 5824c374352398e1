#include "aleator/dispatch/trace/traced_call.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <span>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/text.h"
#include "aleator/dispatch/trace/internal/literal.h"

namespace aleator {
namespace {

// Takes from the front of `rest` the tensors that the skeleton stands for.
std::string fill(const c10::IValue& skeleton, c10::TypeKind kind, std::span<TracedTensor>& rest,
                 std::vector<TracedTensor>& taken) {
  if (skeleton.isTensor()) {
    taken.push_back(std::move(rest.front()));
    rest = rest.subspan(1);
    return absl::StrCat("%", taken.back().id);
  }
  if (!skeleton.isList()) return internal::literal_text(skeleton, kind);
  const auto append = [&](std::string* out, const c10::IValue& item) {
    *out += fill(item, c10::TypeKind::AnyType, rest, taken);
  };
  return absl::StrCat("[", absl::StrJoin(skeleton.toListRef(), ", ", append), "]");
}

std::vector<TracedArgument> filled(const internal::Signature* signature,
                                   std::vector<TracedTensor> tensors) {
  std::vector<TracedArgument> all;
  if (signature == nullptr) return all;
  std::span<TracedTensor> rest = tensors;
  for (const internal::Signature::Slot& slot : signature->slots) {
    TracedArgument& argument = all.emplace_back(slot.name);
    argument.text = fill(slot.skeleton, slot.kind, rest, argument.tensors);
    // A copy, because a list is shared with every call of this signature.
    if (argument.tensors.empty()) argument.value = slot.skeleton.deepcopy();
    argument.is_default = slot.is_default;
  }
  return all;
}

// A value may have thousands of tags.
std::string abridged(const std::vector<std::string>& values) {
  constexpr size_t kMost = 8;
  const std::span<const std::string> shown(values.data(), std::min(values.size(), kMost));
  const std::string text = internal::printable(absl::StrJoin(shown, ", "));
  return values.size() > kMost ? absl::StrCat(text, " and ", values.size() - kMost, " more") : text;
}

}  // namespace

std::vector<std::string> TracedTensor::property(std::string_view name) const {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found != properties.end() ? found->values : std::vector<std::string>();
}

std::vector<TracedTensor> TracedCall::tensors(const internal::Signature* signature,
                                              size_t first) const {
  if (signature == nullptr) return {};
  std::vector<TracedTensor> all = signature->tensors;
  for (size_t i = 0; i < all.size(); ++i) {
    const Entry& entry = entries_[first + i];
    all[i].id = entry.id;
    if (entry.writer >= 0) all[i].writer = entry.writer;
    if (entry.description) all[i].properties = entry.description->properties();
    if (kept_) all[i].value = (*kept_)[first + i];
  }
  return all;
}

std::vector<TracedTensor> TracedCall::inputs() const { return tensors(arguments_.get(), 0); }

std::vector<TracedTensor> TracedCall::outputs() const {
  return tensors(results_.get(), arguments_ ? arguments_->tensors.size() : 0);
}

std::vector<TracedArgument> TracedCall::arguments() const {
  return filled(arguments_.get(), inputs());
}

std::vector<TracedArgument> TracedCall::results() const {
  return filled(results_.get(), outputs());
}

std::vector<std::string> TracedCall::parameters() const {
  std::vector<std::string> names;
  for (const TracedTensor& input : inputs())
    std::ranges::move(input.property("parameter"), std::back_inserter(names));
  return names;
}

std::vector<std::string> TracedCall::scopes() const {
  std::vector<std::string> names;
  for (const internal::ScopeNode* node = scope_.get(); node != nullptr; node = node->outer.get()) {
    names.insert(names.begin(), node->name);
  }
  return names;
}

std::ostream& operator<<(std::ostream& out, const TracedTensor& tensor) {
  out << "%" << tensor.id << ": " << internal::tensor_text(tensor.dtype, tensor.shape);
  if (!tensor.device.is_cpu()) out << " on " << tensor.device;
  std::vector<std::string> notes;
  for (const Property& property : tensor.properties) {
    if (property.values.empty()) continue;
    notes.push_back(
        absl::StrCat(internal::printable(property.name), ": ", abridged(property.values)));
  }
  if (notes.empty() && !tensor.wrappers.empty()) notes.push_back(abridged(tensor.wrappers));
  return notes.empty() ? out : out << " {" << absl::StrJoin(notes, "; ") << "}";
}

std::ostream& operator<<(std::ostream& out, const TracedCall& call) {
  if (call.style() != nullptr) out << call.style()->category << " ";
  out << internal::printable(call.name) << (call.overload.empty() ? "" : ".") << call.overload
      << "(";
  const char* separator = "";
  bool positional = true;
  for (const TracedArgument& argument : call.arguments()) {
    positional &= !argument.is_default && !argument.tensors.empty();
    if (argument.is_default) continue;
    out << std::exchange(separator, ", ") << (positional ? "" : argument.name + "=")
        << argument.text;
  }
  out << (call.failed ? ") threw" : ")");
  separator = " -> ";
  for (const TracedArgument& result : call.results()) {
    if (result.tensors.empty()) out << std::exchange(separator, ", ") << result.text;
    for (const TracedTensor& tensor : result.tensors)
      out << std::exchange(separator, ", ") << tensor;
  }
  return out;
}

}  // namespace aleator
