#include "aleator/dispatch/modules/parts.h"

#include <torch/nn/module.h>

#include "aleator/dispatch/compound_wrapper.h"

namespace aleator {
namespace {

class PartsModule final : public torch::nn::Module {
 public:
  explicit PartsModule(at::Tensor wrapper)
      : Module("aleator::Parts"), wrapper_(std::move(wrapper)) {
    add("", wrapper_);
  }

  const at::Tensor& wrapper() const { return wrapper_; }

  void to(at::Device device, at::ScalarType dtype, bool non_blocking) override {
    convert(device, dtype, non_blocking);
  }
  void to(at::ScalarType dtype, bool non_blocking) override { convert({}, dtype, non_blocking); }
  void to(at::Device device, bool non_blocking) override { convert(device, {}, non_blocking); }

  // The base class would take tensors of any shape, which the wrapper would then read past.
  void load(torch::serialize::InputArchive& archive) override {
    std::vector<at::Tensor> stored(plain_.size());
    for (size_t i = 0; const auto& [name, part] : plain_) {
      at::Tensor& read = stored[i++];
      TORCH_CHECK(archive.try_read(name, read, /*is_buffer=*/true) || archive.try_read(name, read),
                  "load: the file lacks the part '", name, "' of a ", type_name(),
                  " tensor; load it into a module like the one that was saved");
      TORCH_CHECK(
          read.sizes() == part.sizes() &&
              (part.is_floating_point() ? read.is_floating_point() : read.dtype() == part.dtype()),
          "load: the part '", name, "' of a ", type_name(), " tensor is ", part.dtype(),
          part.sizes(), ", but ", read.dtype(), read.sizes(),
          " in the file; load it into a module like the one that was saved");
    }
    const at::NoGradGuard no_grad;
    for (size_t i = 0; const auto& [name, part] : plain_) part.copy_(stored[i++]);
  }

 private:
  const std::string& type_name() const { return Wrapper::of(wrapper_)->type().name(); }

  // A name cannot hold a dot, so nested parts are joined by "_".
  void add(const std::string& name, const at::Tensor& t) {
    const Wrapper* wrapper = Wrapper::of(t);
    if (wrapper == nullptr) {
      const std::string& own = plain_.emplace_back(name.empty() ? "inner" : name, t).first;
      TORCH_CHECK(t.is_leaf(), "register_parts: the part '", own,
                  "' was computed from a tensor that requires grad; detach() it, and then call "
                  "requires_grad_() if it is to be trained");
      t.requires_grad() ? register_parameter(own, t) : register_buffer(own, t);
      return;
    }
    TORCH_CHECK(wrapper->can_take(t), "register_parts: a ", wrapper->type().name(),
                " tensor cannot be kept by its parts; ", wrapper->type().way_out());
    const CompoundWrapper* compound = CompoundWrapper::of(t);
    if (compound == nullptr) return add(name, wrapper->inner());
    for (size_t i = 0; i < compound->parts().size(); ++i)
      add(name + (name.empty() ? "" : "_") + compound->type().part_names()[i],
          compound->parts()[i]);
  }

  void convert(std::optional<at::Device> device, std::optional<at::ScalarType> dtype,
               bool non_blocking) {
    wrapper_.set_data(internal::map_plain_parts(wrapper_, [&](const at::Tensor& part) {
      const bool casts = dtype && part.is_floating_point();
      return part.detach().to(device.value_or(part.device()), casts ? *dtype : part.scalar_type(),
                              non_blocking);
    }));
  }

  // `Cloneable` calls this on the copy, whose `reset` has registered a new wrapper.
  void clone_(Module& other, const std::optional<at::Device>& device) override {
    const at::Tensor& original = dynamic_cast<PartsModule&>(other).wrapper_;
    wrapper_.set_data(internal::map_plain_parts(original, [&](const at::Tensor& part) {
      return part.detach().to(device.value_or(part.device()), part.scalar_type(), false,
                              /*copy=*/true);
    }));
  }

  at::Tensor wrapper_;
  std::vector<std::pair<std::string, at::Tensor>> plain_;
};

}  // namespace

at::Tensor register_parts(torch::nn::Module& module, const std::string& name,
                          const at::Tensor& wrapper) {
  TORCH_CHECK(wrapper.defined() && Wrapper::of(wrapper) != nullptr, "register_parts: '", name,
              "' is no wrapper; use register_parameter or register_buffer");
  module.register_module(name, std::make_shared<PartsModule>(wrapper));
  return wrapper;
}

at::Tensor internal::wrapper_kept_by(const torch::nn::Module& module) {
  const auto* parts = dynamic_cast<const PartsModule*>(&module);
  return parts != nullptr ? parts->wrapper() : at::Tensor();
}

}  // namespace aleator
