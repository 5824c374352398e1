#include "aleator/dispatch/internal/hook.h"

#include <c10/util/SmallVector.h>
#include <torch/version.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "aleator/dispatch/internal/compatibility.h"
#include "aleator/dispatch/internal/shared_autograd.h"
#include "aleator/dispatch/internal/torch_internals.h"
#include "aleator/dispatch/mode.h"

namespace aleator::internal {
namespace {

using Types = c10::SmallVector<const WrapperType*, 2>;

// The types to ask, in the order that WrapperType documents.
Types types_in(const Call& call) {
  Types types;
  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    const Wrapper* wrapper = Wrapper::of(tensor);
    if (wrapper != nullptr && std::ranges::find(types, &wrapper->type()) == types.end()) {
      types.push_back(&wrapper->type());
    }
  });
  if (types.size() < 2) return types;

  for_each_tensor(call.arguments(), [&](const at::Tensor& tensor) {
    const Wrapper* wrapper = Wrapper::of(tensor);
    const auto waits = [&](const WrapperType* type) {
      return wrapper != nullptr && type != &wrapper->type() && wrapper->hides(*type);
    };
    types.erase(std::remove_if(types.begin(), types.end(), waits), types.end());
  });
  TORCH_CHECK(!types.empty(), call.name(), ": the arguments nest the same wrapper types in ",
              "different orders; wrap them all in one order");
  std::ranges::stable_sort(types, std::greater(), &WrapperType::priority);
  return types;
}

void check_set_data(const Call& call, const WrapperType& type) {
  const Wrapper* target = Wrapper::of(call.arguments()[0].toTensor());
  TORCH_CHECK(target != nullptr && target->can_take(call.arguments()[1].toTensor()),
              "set_data: cannot swap the data of or for a ", type.name(), " tensor; use copy_, or ",
              type.way_out());
}

Values run_wrapper_types(const Call& call, const Types& types) {
  if (call.name() == kAskedBySetData) check_set_data(call, *types[0]);
  for (const WrapperType* type : types) {
    std::optional<Values> results = type->handle(call);
    if (!results) continue;
    for (size_t i = 0; call.schema().is_mutable() && i < call.arguments().size(); ++i) {
      if (call.writes(i)) for_each_tensor(call.arguments()[i], SharedAutograd::follow_write);
    }
    return std::move(*results);
  }
  std::string declined;
  for (const WrapperType* type : types) declined += (declined.empty() ? "" : ", ") + type->name();
  TORCH_CHECK(false, call.name(), ": every wrapper type in the call declined it (", declined, "); ",
              types[0]->way_out());
}

void register_hook(c10::DispatchKey key) {
  check_torch_version(caffe2::GetBuildOptions());
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  TORCH_CHECK(!dispatcher.hasBackendFallbackForDispatchKey(key), "Aleator needs the dispatch key ",
              key, ", but another fallback is registered on ",
              "it (torchdistx, or a second copy of Aleator); load only one of them");
  // Never undone: wrappers in static storage may outlive any handle of ours.
  static auto* const registrations =
      new std::array<std::optional<c10::RegistrationHandleRAII>, 2>();
  registrations->at(key == kKey ? 0 : 1)
      .emplace(dispatcher.registerFallback(key, c10::KernelFunction::makeFromBoxedFunction<&hook>(),
                                           "Aleator's hook"));
}

}  // namespace

void check_results(const Call& call, const Values& results) {
  const size_t expected = call.schema().returns().size();
  TORCH_CHECK(results.size() == expected, call.name(), ": a handler returned ", results.size(),
              " results; return the ", expected, " of the schema");
}

void return_results(const Call& call, Values results, Values& stack) {
  check_results(call, results);
  torch::jit::drop(stack, call.arguments().size());
  for (c10::IValue& result : results) stack.push_back(std::move(result));
}

void hook(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Values* stack) {
  const size_t count = op.schema().arguments().size();
  Call call(op, torch::jit::last(*stack, count));
  Values results;
  if (any_mode_active()) {
    results = ModesVisible::run_innermost(call);
  } else if (const Types types = types_in(call); !types.empty()) {
    results = run_wrapper_types(call, types);
  } else {
    // torch copied its thread-local keys to another thread, where our modes do not follow.
    return op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey),
                              stack);
  }
  return_results(call, std::move(results), *stack);
}

void check_torch_version(const std::map<std::string, std::string>& build_options) {
  const auto loaded = build_options.find("TORCH_VERSION");
  const std::string built =
      c10::str(TORCH_VERSION_MAJOR, ".", TORCH_VERSION_MINOR, ".", TORCH_VERSION_PATCH);
  TORCH_CHECK(
      loaded == build_options.end() ||
          loaded->second.substr(0, loaded->second.find_first_not_of("0123456789.")) == built,
      "Aleator was built for libtorch ", built, ", but libtorch ", loaded->second,
      " is loaded, whose binary ", "interface differs; load that version, or build Aleator again");
}

void install_hook() { [[maybe_unused]] static const bool installed = (register_hook(kKey), true); }

void install_hook_above_transforms() {
  [[maybe_unused]] static const bool installed = (register_hook(kKeyAboveTransforms), true);
}

void FastKernels::add(const c10::OperatorHandle& op, const WrapperType* type, Erased kernel,
                      MakeEntry make_entry) {
  install_hook();
  struct Entry {
    FastKernels kernels;
    std::optional<c10::RegistrationHandleRAII> registration;
  };
  static std::mutex mutex;
  static auto* const entries = new std::unordered_map<c10::OperatorName, Entry>();
  const std::lock_guard lock(mutex);
  Entry& entry = (*entries)[op.operator_name()];
  if (type != nullptr) {
    TORCH_CHECK(entry.kernels.find(type) == nullptr, "register_fast_kernel: ", type->name(),
                " already has a kernel for ", op.operator_name(), "; register each only once");
    entry.kernels.first_ = new Link{type, kernel, entry.kernels.first_};
  }
  if (!entry.registration) {
    entry.registration.emplace(c10::Dispatcher::singleton().registerImpl(
        op.operator_name(), kKey, make_entry(op, entry.kernels), std::nullopt, nullptr,
        "Aleator's fast kernels"));
  }
}

}  // namespace aleator::internal
