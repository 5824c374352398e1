#include "aleator/dispatch/trace/module_names.h"

#include <mutex>
#include <ranges>
#include <set>

#include "aleator/dispatch/trace/internal/originals.h"
#include "aleator/dispatch/trace/internal/weak_map.h"

namespace aleator {
namespace {

struct TensorName final : Description {
  std::vector<Property> properties() const override { return {property}; }
  std::string_view module;
  Property property;
};

// A program has only so many names of modules, so these are kept for good.
std::string_view lasting(std::string_view name) {
  constinit static std::mutex mutex;
  static auto* const names = new std::set<std::string, std::less<>>();
  const std::lock_guard lock(mutex);
  const auto found = names->find(name);
  return found != names->end() ? *found : *names->emplace(name).first;
}

// Innermost last. Scopes on the heap can end out of order.
thread_local std::vector<const ModuleScope*> open_modules;
thread_local std::vector<internal::TensorNames::Table*> name_tables;

}  // namespace

struct internal::TensorNames::Table : WeakMap<c10::TensorImpl, c10::intrusive_ptr<TensorName>> {};

ModuleScope::ModuleScope(std::string_view name) : name_(lasting(name)) {
  open_modules.push_back(this);
}

ModuleScope::~ModuleScope() { std::erase(open_modules, this); }

std::string_view module_of(c10::ArrayRef<c10::IValue> arguments) {
  if (!open_modules.empty()) return open_modules.back()->name_;
  if (name_tables.empty()) return {};
  c10::intrusive_ptr<Description> first;
  for_each_tensor(arguments, [&](const at::Tensor& tensor) {
    if (!first) first = internal::TensorNames::describe(tensor);
  });
  return first ? static_cast<const TensorName&>(*first).module : std::string_view();
}

namespace internal {

TensorNames::TensorNames() : table_(std::make_unique<Table>()) {
  name_tables.push_back(table_.get());
}

TensorNames::~TensorNames() { std::erase(name_tables, table_.get()); }

void TensorNames::add(const at::Tensor& tensor, std::string_view module, std::string_view name,
                      bool is_buffer) const {
  if (!tensor.defined()) return;
  auto made = c10::make_intrusive<TensorName>();
  made->module = lasting(module);
  made->property = {is_buffer ? "buffer" : "parameter", {dotted(module, name)}};
  table_->at(tensor.unsafeGetTensorImpl(), std::move(made));
}

c10::intrusive_ptr<Description> TensorNames::describe(const at::Tensor& tensor) {
  for (Table* table : std::views::reverse(name_tables)) {
    if (table->empty()) continue;
    const auto* found = table->find(tensor.unsafeGetTensorImpl());
    if (found == nullptr) found = table->find(Originals::of(tensor).unsafeGetTensorImpl());
    if (found != nullptr) return *found;
  }
  return {};
}

std::string dotted(std::string_view outer, std::string_view inner) {
  return c10::str(outer, outer.empty() || inner.empty() ? "" : ".", inner);
}

}  // namespace internal
}  // namespace aleator
