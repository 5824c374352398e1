#include "aleator/dispatch/program/verify.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>

#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/mode.h"
#include "aleator/dispatch/trace/internal/literal.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator {
namespace {

using Tensors = std::vector<at::Tensor>;

// With a wrapped tensor's hidden dimensions, which are compared too.
at::Tensor frozen(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const at::Tensor plain = internal::innermost(tensor).detach();
  return plain.layout() == at::kStrided ? plain.clone() : plain.to_dense();
}

// Says how two tensors differ, or is empty if they agree.
std::string difference(const at::Tensor& a, const at::Tensor& b, Tolerance tolerance) {
  const auto type_of = [](const at::Tensor& t) {
    return t.defined() ? internal::tensor_text(t.scalar_type(), t.sizes()) : "undefined";
  };
  if (type_of(a) != type_of(b)) return c10::str(type_of(a), " against ", type_of(b));
  if (!a.defined()) return "";
  const bool inexact = a.is_floating_point() || a.is_complex();
  const at::ScalarType wide = a.is_complex() ? at::kComplexDouble
                              : inexact      ? at::kDouble
                                             : a.scalar_type();
  const at::Tensor x = a.cpu().to(wide).flatten();
  const at::Tensor y = b.cpu().to(wide).flatten();
  const at::Tensor agree = inexact ? x.isclose(y, tolerance.rtol, tolerance.atol, true) : x.eq(y);
  const at::Tensor places = agree.logical_not().nonzero();
  if (places.numel() == 0) return "";
  const auto first = places[0].item<int64_t>();
  c10::DimVector index(a.dim());
  for (int64_t dim = a.dim() - 1, rest = first; dim >= 0; rest /= a.size(dim--)) {
    index[dim] = rest % a.size(dim);
  }
  return c10::str(places.numel(), " of ", a.numel(), " elements differ, first at ",
                  at::IntArrayRef(index), ": ", internal::literal_text(x[first].item()),
                  " against ", internal::literal_text(y[first].item()));
}

std::string difference(const Tensors& a, const Tensors& b, const char* noun, Tolerance tolerance) {
  if (a.size() != b.size()) return c10::str(a.size(), " ", noun, "s against ", b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    const std::string found = difference(a[i], b[i], tolerance);
    if (!found.empty()) return c10::str(noun, " ", i, ": ", found);
  }
  return "";
}

struct Observed {
  std::string name;
  Tensors results;
};

// Stands in front of a back end, and tells what each call gave or wrote.
class Watched final : public Backend {
 public:
  Watched(const Backend& backend, std::function<void(Observed)> tell)
      : backend_(&backend), tell_(std::move(tell)) {}

  Values run(const Call& call) const override {
    Values results = backend_->run(call);
    const internal::ModesVisible no_modes(nullptr);
    // Otherwise two runs would differ in memory that neither has written yet.
    if (internal::traits_of(call.op()).uninitialized) results[0].toTensor().zero_();
    Observed observed{call.name()};
    for (const c10::IValue& result : results) {
      if (!result.isScalar()) continue;
      const at::Scalar number = result.toScalar();
      observed.results.push_back(at::scalar_tensor(number, number.type()));
    }
    for (const Tensors& some : {internal::tensors_in(results), internal::targets_of(call)}) {
      for (const at::Tensor& tensor : some) observed.results.push_back(frozen(tensor));
    }
    tell_(std::move(observed));
    return results;
  }

 private:
  const Backend* backend_;
  std::function<void(Observed)> tell_;
};

struct Outcome {
  Tensors outputs;
  Tensors inputs;
  // What the outputs' wrappers say of them.
  std::string properties;
};

// With the same strides, and the same memory shared among them.
Tensors copies_of(const Tensors& tensors) {
  std::map<const c10::StorageImpl*, at::Tensor> memories;
  Tensors copies;
  for (const at::Tensor& t : tensors) {
    if (!internal::is_ordinary(t) || t.is_conj() || t.is_neg()) {
      copies.push_back(t.detach().clone());
      continue;
    }
    at::Tensor& memory = memories[internal::memory_of(t)];
    if (!memory.defined())
      memory = at::empty({0}, t.options().dtype(at::kByte)).set_(t.storage()).clone();
    copies.push_back(at::empty({0}, t.options())
                         .set_(memory.storage(), t.storage_offset(), t.sizes(), t.strides()));
  }
  return copies;
}

std::string properties_of(const Tensors& outputs) {
  std::string text;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Wrapper* wrapper = Wrapper::of(outputs[i]);
    const c10::intrusive_ptr<Description> description =
        wrapper != nullptr ? wrapper->describe() : nullptr;
    for (const Property& property :
         description ? description->properties() : std::vector<Property>()) {
      if (property.values.empty()) continue;
      absl::StrAppend(&text, text.empty() ? "" : "; ", property.name, " of output ", i, ": ",
                      absl::StrJoin(property.values, ", "));
    }
  }
  return text;
}

Outcome run_watched(const TensorFunction& function, const Tensors& inputs,
                    std::function<void(Observed)> tell) {
  Outcome outcome{.inputs = copies_of(inputs)};
  const auto* own = function.target<internal::OnBackend>();
  const LibtorchBackend libtorch;
  const Watched watched(own != nullptr ? *own->backend : libtorch, std::move(tell));
  outcome.outputs =
      internal::run_on(watched, own != nullptr ? own->function : function, outcome.inputs);
  outcome.properties = properties_of(outcome.outputs);
  for (Tensors* tensors : {&outcome.outputs, &outcome.inputs}) {
    for (at::Tensor& tensor : *tensors) tensor = frozen(tensor);
  }
  return outcome;
}

// Follows the second function's calls along the first's.
struct Comparison {
  void see(const Observed& second) {
    if (parted || first_difference.call) return;
    parted = position == std::ssize(calls) || calls[position].name != second.name;
    if (parted) return;
    const std::string found =
        difference(calls[position].results, second.results, "result", tolerance);
    if (!found.empty()) {
      first_difference = {false, position, second.name,
                          c10::str("call ", position, " (", second.name, ") differs in ", found)};
    }
    ++position;
  }

  Tolerance tolerance;
  std::vector<Observed> calls;
  int64_t position = 0;
  bool parted = false;
  Verdict first_difference;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Verdict& verdict) {
  return out << verdict.message;
}

Verdict verify(const TensorFunction& a, const TensorFunction& b, const Tensors& inputs,
               Tolerance tolerance) {
  TORCH_CHECK(a && b, "verify: a function is null");
  TORCH_CHECK(tolerance.rtol >= 0 && tolerance.atol >= 0, "verify: rtol and atol must not be ",
              "negative or NaN, but are ", tolerance.rtol, " and ", tolerance.atol);
  TORCH_CHECK(std::ranges::all_of(inputs, &at::Tensor::defined), "verify: an input is undefined");
  const at::NoGradGuard no_grad;
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor random_state = generator.get_state();

  Comparison comparison{tolerance};
  const Outcome first =
      run_watched(a, inputs, [&](Observed call) { comparison.calls.push_back(std::move(call)); });
  generator.set_state(random_state);
  Outcome second;
  try {
    second = run_watched(b, inputs, [&](const Observed& call) { comparison.see(call); });
  } catch (...) {
    // A wrong value can make a later guard throw.
    if (!comparison.first_difference.call) throw;
    return comparison.first_difference;
  }

  std::string found = difference(first.outputs, second.outputs, "output", tolerance);
  if (found.empty()) found = difference(first.inputs, second.inputs, "input", tolerance);
  if (found.empty() && first.properties != second.properties) {
    found = c10::str("{", first.properties, "} against {", second.properties, "}");
  }
  // Two different functions may reach one answer by different steps.
  const bool calls_count = a.target<internal::OnBackend>() || b.target<internal::OnBackend>();
  if (comparison.first_difference.call && (calls_count || !found.empty())) {
    return comparison.first_difference;
  }
  if (found.empty() && calls_count && comparison.parted) {
    return {.message = c10::str("they agree in what they leave; from call ", comparison.position,
                                " on they call different operators, which were not compared")};
  }
  if (found.empty()) return {};
  Verdict verdict{.agree = false, .message = "they differ in " + found};
  if (comparison.parted && comparison.position < std::ssize(comparison.calls)) {
    verdict.call = comparison.position;
    verdict.name = comparison.calls[comparison.position].name;
    verdict.message += c10::str("; from call ", *verdict.call, " (", verdict.name,
                                ") on, they call different operators");
  }
  return verdict;
}

}  // namespace aleator
