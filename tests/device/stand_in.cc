// A stand-in for a GPU, on torch's PrivateUse1 key. Its memory and kernels are the CPU's, but as on
// CUDA its pointers cannot be followed, it refuses tensors and generators of another device, and
// its backward passes run on a thread of autograd's. It logs each kernel, and each read by the
// host. It also has CUDA's autocast, its graphs, its asserts and limits, and on request its Poisson
// sampler.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#if __has_include(<ATen/accelerator/Graph.h>)
#include <ATen/core/GraphImplInterface.h>
#endif

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <random>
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

// What a graph holds: each kernel, with the addresses and the numbers that it was given.
struct Capture {
  std::vector<std::function<void()>> kernels;
  // A capture runs nothing, but shapes are learned here by running. These take that back.
  std::vector<std::function<void()>> undo;
};
thread_local Capture* capture = nullptr;
thread_local c10::Stream current_stream(c10::Stream::DEFAULT, kDevice);

// With the same seed, it gives the CPU's random numbers.
struct Generator final : c10::GeneratorImpl {
  Generator() : GeneratorImpl(kDevice, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}
  void set_current_seed(uint64_t seed) override { host.set_current_seed(seed); }
  void set_offset(uint64_t to) override {
    TORCH_CHECK(capture == nullptr, "cannot call set_offset during a capture");
    offset = to;
  }
  uint64_t get_offset() const override { return offset; }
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
    copy->offset = offset;
    return copy;
  }

  at::Generator host = at::detail::createCPUGenerator();
  // For `poisson_as_on_cuda` alone.
  uint64_t offset = 0;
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
  c10::Stream getStream(c10::Device /*device*/) const noexcept override { return current_stream; }
  c10::Stream getDefaultStream(c10::Device /*device*/) const override {
    return c10::Stream(c10::Stream::DEFAULT, kDevice);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device /*device*/, bool /*is_urgent*/) const override {
    return c10::Stream(c10::Stream::UNSAFE, kDevice, 1);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return std::exchange(current_stream, stream);
  }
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

void log_kernel(std::string name) {
  const std::lock_guard lock(log_mutex);
  kernel_log.push_back(std::move(name));
}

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

// A CUDA kernel that meets a bad value asserts, and the process can use the device no more.
void launch(const c10::OperatorHandle& op, torch::jit::Stack* stack, size_t first) {
  const std::string& name = op.schema().name();
  if (name == "aten::multinomial" && (*stack)[first].toTensor().sum(-1).eq(0).any().item<bool>())
    log_kernel("device-side assert");
  try {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  } catch (const c10::Error&) {
    if (is_among(name, {"multinomial", "gather", "scatter", "index", "poisson", "bernoulli_"}))
      log_kernel("device-side assert");
    throw;
  }
}

std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> all;
  for (const c10::IValue& value : values)
    mapped(value, [&](const at::Tensor& t) { return all.emplace_back(t); });
  return all;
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
    if (capture != nullptr) {
      run_captured(stack, first);
    } else {
      log();
      launch(op_, stack, first);
    }
    for (const auto& [own, host] : tensors_) follow(own, host);
    for (size_t i = first; i < stack->size(); ++i)
      (*stack)[i] = mapped((*stack)[i], [&](const at::Tensor& t) { return to_device(t); });
  }

 private:
  void run_captured(torch::jit::Stack* stack, size_t first) {
    TORCH_CHECK(!waits() && !copies_from_host_, name_, " is not permitted during a capture");
    if (!is_kernel()) return launch(op_, stack, first);
    const torch::jit::Stack arguments(
        stack->begin() + std::ssize(*stack) - std::ssize(op_.schema().arguments()), stack->end());
    for (const auto& [own, host] : tensors_) {
      if (own.is_cpu()) continue;
      const auto* bytes = static_cast<const char*>(host.storage().data());
      capture->undo.emplace_back(
          [storage = host.storage(), old = std::vector(bytes, bytes + host.storage().nbytes())] {
            std::ranges::copy(old, static_cast<char*>(storage.mutable_data()));
          });
    }
    launch(op_, stack, first);
    const std::vector<at::Tensor> results = tensors_in(c10::ArrayRef(*stack).slice(first));
    for (const at::Tensor& result : results) {
      if (storages_.contains(result.storage().unsafeGetStorageImpl())) continue;
      capture->undo.emplace_back([storage = result.storage()] {
        std::fill_n(static_cast<char*>(storage.mutable_data()), storage.nbytes(), -1);
      });
    }
    capture->kernels.emplace_back(
        [op = op_, arguments, results, grad = at::GradMode::is_enabled()] {
          const at::AutoGradMode as_captured(grad);
          torch::jit::Stack values = arguments;
          launch(op, &values, 0);
          for (size_t i = 0; const at::Tensor& made : tensors_in(values)) results[i++].copy_(made);
        });
  }

  c10::IValue to_host(const c10::Argument& formal, const c10::IValue& value) {
    if (value.isDevice()) return c10::Device(c10::kCPU);
    if (value.isStorage()) return remember(value.toStorage());
    if (formal.name() == "generator") {
      const at::Generator generator = value.isNone() ? default_generator() : value.toGenerator();
      TORCH_CHECK(generator.device() == kDevice, name_, ": expected a generator of ", kDevice,
                  ", but found one of ", generator.device());
      TORCH_CHECK(capture == nullptr || generator == default_generator(), name_,
                  ": the generator is not registered with the graph");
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
          (op_.hasTag(at::Tag::pointwise) && !is_among(name_, {"igamma", "igammac"})) ||
          is_among(name_, {"fill_", "masked_fill_", "index_fill_", "_index_put_impl_", "where",
                           "floor_divide", "floor_divide_"});
      TORCH_CHECK(name_ == "aten::copy_" || (formal.name() == "indices" && value.isList()) ||
                      (takes_scalars && t.dim() == 0 && !written),
                  name_, ": expected all tensors to be on ", kDevice, ", but ", formal.name(),
                  " is on the CPU");
      reads_ |= written;
      copies_from_host_ |= name_ == "aten::copy_" || t.dim() > 0;
      // A kernel takes a scalar by value.
      if (capture != nullptr) return t.unsafeGetTensorImpl()->is_wrapped_number() ? t : t.clone();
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

  bool waits() const {
    return reads_ || is_among(name_, {"_local_scalar_dense", "equal"}) ||
           (op_.hasTag(at::Tag::dynamic_output_shape) && name_ != "aten::index");
  }

  bool is_kernel() const {
    const std::vector<c10::Argument>& results = op_.schema().returns();
    const bool views = !results.empty() && results[0].alias_info() != nullptr &&
                       !results[0].alias_info()->isWrite();
    return !views && !is_among(name_, {"empty", "empty_strided", "resize_", "set_"});
  }

  void log() const {
    if (is_kernel()) log_kernel(name_);
    const std::lock_guard lock(log_mutex);
    if (waits()) read_log.push_back(name_);
  }

  c10::OperatorHandle op_;
  std::string name_;
  bool reads_ = false;
  bool copies_from_host_ = false;
  // Each argument, and what the kernel gets in its place.
  std::vector<std::pair<at::Tensor, at::Tensor>> tensors_;
  std::map<c10::StorageImpl*, c10::Storage> storages_;
};

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  HostCall(op).run(stack);
}

#if __has_include(<ATen/accelerator/Graph.h>)
class Graph final : public at::GraphImplInterface {
 public:
  explicit Graph(const at::GraphImplArgs& /*arguments*/) {}

  void capture_begin(c10::MempoolId_t /*pool*/, at::GraphCaptureMode /*mode*/) override {
    TORCH_CHECK(current_stream.id() != 0, "a graph must be captured on a non-default stream");
    captured_.undo.emplace_back([state = default_generator().get_state()] {
      at::Generator(default_generator()).set_state(state);
    });
    capture = &captured_;
  }
  void capture_end() override {
    capture = nullptr;
    for (; !captured_.undo.empty(); captured_.undo.pop_back()) captured_.undo.back()();
  }
  void replay() override {
    log_kernel("graph");
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    for (const auto& kernel : captured_.kernels) kernel();
  }
  void instantiate() override {}
  void reset() override { captured_ = {}; }
  c10::MempoolId_t pool() const override { return {0, 0}; }
  void enable_debug_mode() override {}
  void debug_dump(const std::string& /*path*/) override {}

 private:
  Capture captured_;
};

// Graphs are found by the device's name, which Python gives it later.
bool register_graphs() {
  at::GraphImplRegistry()->Register(
      c10::DeviceTypeName(kDevice.type()),
      [](at::GraphImplArgs arguments) { return std::make_unique<Graph>(arguments); });
  return true;
}
#else
bool register_graphs() { return false; }
#endif

// Any back end with no kernels of its own reaches an operator's generic one.
constexpr c10::DispatchKeySet kGeneric(c10::DispatchKey::XPU);

std::atomic<bool> has_cudas_poisson = false;
void use_cudas_poisson(bool on) { has_cudas_poisson = on; }

// Each element reads its own stream from the generator's offset on, which then moves by 20. Below
// the rate 64 a draw takes one number more than its count. The count has 32 bits.
at::Tensor poisson_as_on_cuda(const at::Tensor& rates, Generator& generator) {
  const uint64_t start = std::exchange(generator.offset, generator.offset + 20);
  const at::Tensor counts = rates.cpu().to(at::kDouble).contiguous();
  for (int64_t i = 0; i < counts.numel(); ++i) {
    double& value = counts.mutable_data_ptr<double>()[i];
    std::mt19937_64 stream(generator.current_seed() * counts.numel() + i);
    stream.discard(start);
    double count = -1;
    if (value < 64) {
      double left = std::exp(value);
      do {
        left *= std::uniform_real_distribution<>()(stream);
        ++count;
      } while (left > 1);
    } else {
      count = std::round(std::normal_distribution<>(value, std::sqrt(value))(stream));
    }
    value = std::min(count, 0x1p32 - 1);
  }
  return counts.to(rates.options());
}

void poisson(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  if (!has_cudas_poisson) return run_on_host(op, stack);
  if (op.schema().name() != "aten::poisson") return op.redispatchBoxed(kGeneric, stack);
  const c10::IValue given = torch::jit::pop(*stack);
  const at::Generator generator = given.isNone() ? default_generator() : given.toGenerator();
  stack->back() = poisson_as_on_cuda(stack->back().toTensor(), *generator.get<Generator>());
}

void attention(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const at::Tensor query = torch::jit::last(*stack, op.schema().arguments().size())[0].toTensor();
  TORCH_CHECK(query.size(0) <= 65'535, "attention: invalid configuration argument");
  op.redispatchBoxed(kGeneric, stack);
}

at::Tensor autocast_mm(const at::Tensor& a, const at::Tensor& b) {
  const c10::impl::ExcludeDispatchKeyGuard once(c10::DispatchKey::AutocastPrivateUse1);
  const at::ScalarType dtype = at::autocast::get_autocast_dtype(c10::kPrivateUse1);
  return a.to(dtype).mm(b.to(dtype));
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
  library.def("register_graphs", &register_graphs);
  library.def("use_cudas_poisson", &use_cudas_poisson);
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
  library.impl("poisson", torch::CppFunction::makeFromBoxedFunction<&poisson>());
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("scaled_dot_product_attention",
               torch::CppFunction::makeFromBoxedFunction<&attention>());
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, library) { library.impl("mm", &autocast_mm); }

// A real device draws with its own samplers. This one takes the CPU's, so that the two agree.
TORCH_LIBRARY_IMPL(aleator, PrivateUse1, library) {
  for (const char* name : {"rand_like", "randn_like", "binomial"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
  library.impl("poisson", torch::CppFunction::makeFromBoxedFunction<&poisson>());
}
