// A stand-in for a GPU, on torch's PrivateUse1 key. Its memory and kernels are the CPU's, but as on
// CUDA its pointers cannot be followed, it refuses tensors and generators of another device, and
// its backward passes run on a thread of autograd's. It logs each kernel, and each read by the
// host.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <cstring>
#include <map>
#include <mutex>
#include <set>

namespace {

const c10::Device kDevice(c10::kPrivateUse1, 0);

// Sets or clears a bit that no address of a process has.
void* toggled(const void* address) {
  constexpr uintptr_t kBit = uintptr_t{1} << 60;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address != nullptr ? reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ kBit)
                            : nullptr;
}

c10::DataPtr pointer_to(const c10::Storage& host) {
  return {toggled(host.data()), new c10::Storage(host),
          [](void* owned) { delete static_cast<c10::Storage*>(owned); }, kDevice};
}

const c10::Storage& host_of(const c10::Storage& storage) {
  return *static_cast<c10::Storage*>(storage.data_ptr().get_context());
}

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    return pointer_to(c10::Storage(c10::Storage::use_byte_size_t(), static_cast<int64_t>(bytes),
                                   c10::GetCPUAllocator(), true));
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(toggled(to), toggled(from), bytes);
  }
} allocator;

// With the same seed, it gives the CPU's random numbers.
struct Generator final : c10::GeneratorImpl {
  Generator() : GeneratorImpl(kDevice, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}
  void set_current_seed(uint64_t seed) override { host.set_current_seed(seed); }
  void set_offset(uint64_t offset) override { host.set_offset(offset); }
  uint64_t get_offset() const override { return host.get_offset(); }
  uint64_t current_seed() const override { return host.current_seed(); }
  uint64_t seed() override { return host.seed(); }
  void set_state(const c10::TensorImpl& state) override {
    host.unsafeGetGeneratorImpl()->set_state(state);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return host.unsafeGetGeneratorImpl()->get_state();
  }
  GeneratorImpl* clone_impl() const override {
    auto* copy = new Generator();
    copy->host = host.clone();
    return copy;
  }

  at::Generator host = at::detail::createCPUGenerator();
};

const at::Generator& default_generator() {
  static const auto* const generator = new at::Generator(at::make_generator<Generator>());
  return *generator;
}

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return default_generator();
  }
  at::Generator getNewGenerator(c10::DeviceIndex /*index*/) const override {
    return at::make_generator<Generator>();
  }
};

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kDevice.type(); }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device getDevice() const override { return kDevice; }
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return kDevice; }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}
  c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, kDevice);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
  bool queryStream(const c10::Stream& /*stream*/) const override { return true; }
  void synchronizeStream(const c10::Stream& /*stream*/) const override {}
};

std::mutex log_mutex;
std::vector<std::string> kernel_log;
std::vector<std::string> read_log;

bool is_among(const std::string& name, std::initializer_list<const char*> names) {
  return std::ranges::any_of(names,
                             [&](const char* one) { return name == c10::str("aten::", one); });
}

at::Tensor tensor_like(const at::Tensor& t, c10::Storage storage, c10::DispatchKey key) {
  at::Tensor made = at::detail::make_tensor<c10::TensorImpl>(std::move(storage),
                                                             c10::DispatchKeySet(key), t.dtype());
  made.unsafeGetTensorImpl()->set_sizes_and_strides(t.sizes(), t.strides(), t.storage_offset());
  made._set_conj(t.is_conj());
  made._set_neg(t.is_neg());
  return made;
}

c10::IValue mapped(const c10::IValue& value,
                   const std::function<at::Tensor(const at::Tensor&)>& map) {
  if (value.isTensor()) return value.toTensor().defined() ? map(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list = value.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) list.set(i, mapped(list.get(i), map));
  return list;
}

// One call, made on the host's side of its tensors.
class HostCall {
 public:
  explicit HostCall(const c10::OperatorHandle& op) : op_(op), name_(op.schema().name()) {}

  void run(torch::jit::Stack* stack) {
    const std::vector<c10::Argument>& formal = op_.schema().arguments();
    const size_t first = stack->size() - formal.size();
    for (size_t i = 0; i < formal.size(); ++i)
      (*stack)[first + i] = to_host(formal[i], (*stack)[first + i]);
    log();
    op_.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
    for (const auto& [own, host] : tensors_) follow(own, host);
    for (size_t i = first; i < stack->size(); ++i)
      (*stack)[i] = mapped((*stack)[i], [&](const at::Tensor& t) { return to_device(t); });
  }

 private:
  c10::IValue to_host(const c10::Argument& formal, const c10::IValue& value) {
    if (value.isDevice()) return c10::Device(c10::kCPU);
    if (value.isStorage()) return remember(value.toStorage());
    if (formal.name() == "generator") {
      const at::Generator generator = value.isNone() ? default_generator() : value.toGenerator();
      TORCH_CHECK(generator.device() == kDevice, name_, ": expected a generator of ", kDevice,
                  ", but found one of ", generator.device());
      return generator.get<Generator>()->host;
    }
    const bool written = formal.alias_info() != nullptr && formal.alias_info()->isWrite();
    return mapped(value, [&](const at::Tensor& t) {
      if (!t.is_cpu()) {
        reads_ |= formal.name() == "indices" && t.scalar_type() == at::kBool;
        return tensors_
            .emplace_back(t, tensor_like(t, remember(t.storage()), c10::DispatchKey::CPU))
            .second;
      }
      const bool takes_scalars =
          op_.hasTag(at::Tag::pointwise) ||
          is_among(name_, {"fill_", "masked_fill_", "index_fill_", "_index_put_impl_", "where",
                           "floor_divide", "floor_divide_"});
      TORCH_CHECK(name_ == "aten::copy_" || (formal.name() == "indices" && value.isList()) ||
                      (takes_scalars && t.dim() == 0 && !written),
                  name_, ": expected all tensors to be on ", kDevice, ", but ", formal.name(),
                  " is on the CPU");
      reads_ |= written;
      return tensors_.emplace_back(t, t).second;
    });
  }

  c10::Storage remember(const c10::Storage& storage) {
    storages_.emplace(host_of(storage).unsafeGetStorageImpl(), storage);
    return host_of(storage);
  }

  c10::Storage storage_for(const c10::Storage& host) {
    const auto [place, is_new] = storages_.try_emplace(host.unsafeGetStorageImpl());
    c10::Storage& storage = place->second;
    if (is_new) {
      storage = {c10::Storage::use_byte_size_t(), host.nbytes(), pointer_to(host), &allocator,
                 true};
    } else if (storage.nbytes() != host.nbytes()) {
      storage.set_data_ptr_noswap(pointer_to(host));
      storage.set_nbytes(host.nbytes());
    }
    return storage;
  }

  // A kernel may have resized its argument.
  void follow(const at::Tensor& own, const at::Tensor& host) {
    if (own.is_cpu()) return;
    const c10::Storage storage = storage_for(host.storage());
    c10::TensorImpl& impl = *own.unsafeGetTensorImpl();
    if (!own.storage().is_alias_of(storage)) impl.set_storage_keep_dtype(storage);
    if (own.sizes() != host.sizes() || own.strides() != host.strides() ||
        own.storage_offset() != host.storage_offset()) {
      impl.set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
    }
  }

  at::Tensor to_device(const at::Tensor& result) {
    for (const auto& [own, host] : tensors_) {
      if (host.is_same(result)) return own;
    }
    return tensor_like(result, storage_for(result.storage()), c10::DispatchKey::PrivateUse1);
  }

  void log() const {
    const std::vector<c10::Argument>& results = op_.schema().returns();
    const bool views = !results.empty() && results[0].alias_info() != nullptr &&
                       !results[0].alias_info()->isWrite();
    const bool waits = reads_ || is_among(name_, {"_local_scalar_dense", "equal"}) ||
                       (op_.hasTag(at::Tag::dynamic_output_shape) && name_ != "aten::index");
    const std::lock_guard lock(log_mutex);
    if (waits) read_log.push_back(name_);
    if (!views && !is_among(name_, {"empty", "empty_strided", "resize_", "set_"}))
      kernel_log.push_back(name_);
  }

  c10::OperatorHandle op_;
  std::string name_;
  bool reads_ = false;
  // Each argument, and what the kernel gets in its place.
  std::vector<std::pair<at::Tensor, at::Tensor>> tensors_;
  std::map<c10::StorageImpl*, c10::Storage> storages_;
};

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  HostCall(op).run(stack);
}

// The kernels and the reads since the last call.
std::tuple<std::vector<std::string>, std::vector<std::string>> take_log() {
  const std::lock_guard lock(log_mutex);
  return {std::exchange(kernel_log, {}), std::exchange(read_log, {})};
}

at::Tensor random_state() { return default_generator().get_state(); }
void set_random_state(const at::Tensor& state) {
  at::Generator(default_generator()).set_state(state);
}

}  // namespace

TORCH_LIBRARY(stand_in, library) {
  static Guard guard;
  const c10::impl::DeviceGuardImplRegistrar registrar(c10::kPrivateUse1, &guard);
  c10::SetAllocator(c10::kPrivateUse1, &allocator);
  at::RegisterPrivateUse1HooksInterface(new Hooks());
  library.def("take_log", &take_log);
  library.def("random_state", &random_state);
  library.def("set_random_state", &set_random_state);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}

// Their generic kernels would look for one of the device's own.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  for (const char* name : {"copy_", "convolution", "convolution_backward"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}

// A real device draws with its own samplers. This one takes the CPU's, so that the two agree.
TORCH_LIBRARY_IMPL(aleator, PrivateUse1, library) {
  for (const char* name : {"rand_like", "randn_like", "binomial", "poisson"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}
