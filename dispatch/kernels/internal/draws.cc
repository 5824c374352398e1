#include "aleator/dispatch/kernels/internal/draws.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/binomial.h>
#include <ATen/ops/poisson.h>
#include <torch/library.h>

#include "aleator/dispatch/kernels/internal/counter.h"
#include "aleator/dispatch/kernels/internal/threads.h"

namespace aleator::internal {
namespace {

using MaybeGenerator = std::optional<at::Generator>;
using Elements = primitives::Vector<uint32_t, 4>;

template <class T, Sampler kSampler, class U>
auto noise_from(primitives::Block<U> bits, primitives::Block<U> more) {
  if constexpr (kSampler == Sampler::kUniform) {
    return primitives::uniform<T>(bits);
  } else {
    return primitives::normal<T>(bits, more);
  }
}

template <class T, Sampler kSampler>
[[gnu::flatten]] void fill_with_noise(uint64_t key, T* result, int64_t first, int64_t end) {
  using primitives::half_block;
  for (int64_t i = first; i < end; i += 4) {
    const Elements elements = Elements{0, 1, 2, 3} + static_cast<uint32_t>(i);
    const auto bits = primitives::threefry(key + (i >> 32), elements, 0);
    const auto more = primitives::threefry(key + (i >> 32), elements, 1);
    std::array<T, 4> last;
    T* const into = i + 4 <= end ? result + i : last.data();
    if constexpr (sizeof(T) == 4) {
      primitives::store(into, noise_from<T, kSampler>(bits, more));
    } else {
      primitives::store(into, noise_from<T, kSampler>(half_block<0>(bits), half_block<0>(more)));
      primitives::store(into + 2,
                        noise_from<T, kSampler>(half_block<1>(bits), half_block<1>(more)));
    }
    if (into == last.data()) std::copy_n(into, end - i, result + i);
  }
}

template <class T>
void fill_tensor(Sampler sampler, const at::Tensor& result, at::TensorList parameters,
                 const MaybeGenerator& generator) {
  Draws<T> draws{sampler};
  std::array<at::Tensor, 2> dense;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool is_number = parameters[i].numel() == 1;
    dense.at(i) = is_number ? parameters[i] : parameters[i].expand(result.sizes()).contiguous();
    draws.parameters.at(i) = {dense.at(i).const_data_ptr<T>(), is_number ? 0 : 1};
  }
  if (sampler == Sampler::kPoisson) {
    const T* rates = draws.parameters[0].first;
    TORCH_CHECK(std::all_of(rates, rates + dense[0].numel(), [](T rate) { return rate >= 0; }),
                "poisson: a rate is negative or NaN");
  }
  draws.key = next_key(generator);
  draws.fill(result.mutable_data_ptr<T>(), result.numel());
}

at::Tensor draw_like(Sampler sampler, const at::Tensor& like, at::TensorList parameters,
                     const MaybeGenerator& generator) {
  at::Tensor result = at::detail::empty_cpu(like.sizes(), like.scalar_type());
  like.scalar_type() == at::kFloat ? fill_tensor<float>(sampler, result, parameters, generator)
                                   : fill_tensor<double>(sampler, result, parameters, generator);
  return result;
}

// A subclass of tensors has rules for torch's own samplers only.
bool takes_counter_noise(const at::Tensor& t) {
  return (t.scalar_type() == at::kFloat || t.scalar_type() == at::kDouble) &&
         !t.key_set().has(c10::DispatchKey::Python);
}

// CUDA's Poisson sampler sets 20 random numbers aside for each element, but below the rate 64 uses
// one more than the count, and its binomial one may pass its 42. The next draw would use the same
// numbers again, so this moves the generator past any that they can have used.
at::Tensor past_its_numbers(at::Tensor counts, const MaybeGenerator& generator) {
  constexpr uint64_t kSpare = 256;
  if (!counts.is_cuda() && !counts.is_xpu() && !counts.is_privateuseone()) return counts;
  at::Generator used = generator && generator->defined()
                           ? *generator
                           : at::globalContext().defaultGenerator(counts.device());
  const std::lock_guard lock(used.mutex());
  used.set_offset(used.get_offset() + kSpare);
  return counts;
}

at::Tensor torch_binomial(const at::Tensor& count, const at::Tensor& prob,
                          const MaybeGenerator& generator) {
  return past_its_numbers(at::binomial(count, prob, generator), generator);
}

at::Tensor torch_poisson(const at::Tensor& rate, const MaybeGenerator& generator) {
  return past_its_numbers(at::poisson(rate, generator), generator);
}

template <class... Tensors>
auto sampler_named(const char* name) {
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow(name, "")
      .typed<at::Tensor(const Tensors&..., MaybeGenerator)>();
}

}  // namespace

uint64_t next_key(const MaybeGenerator& generator) {
  auto* engine = at::get_generator_or_default<at::CPUGeneratorImpl>(
      generator, at::detail::getDefaultCPUGenerator());
  const std::lock_guard lock(engine->mutex_);
  return engine->random64();
}

template <class T>
void Draws<T>::fill(T* result, int64_t count) const {
  constexpr int64_t kChunk = 1 << 12;
  for_each_chunk((count + kChunk - 1) / kChunk, [&](int64_t chunk) {
    const int64_t first = chunk * kChunk;
    const int64_t end = std::min(count, first + kChunk);
    if (sampler == Sampler::kUniform)
      return fill_with_noise<T, Sampler::kUniform>(key, result, first, end);
    if (sampler == Sampler::kNormal)
      return fill_with_noise<T, Sampler::kNormal>(key, result, first, end);
    const auto& [a, b] = parameters;
    for (int64_t i = first; i < end; ++i) {
      result[i] = sampler == Sampler::kPoisson
                      ? poisson_element(key, i, a.first[i * a.stride], 0)
                      : binomial_element(key, i, a.first[i * a.stride], b.first[i * b.stride]);
    }
  });
}

template struct Draws<float>;
template struct Draws<double>;

at::Tensor counter_rand_like(const at::Tensor& empty, const MaybeGenerator& generator) {
  static const auto op = sampler_named<at::Tensor>("aleator::rand_like");
  return takes_counter_noise(empty) ? op.call(empty, generator) : empty.uniform_(0, 1, generator);
}

at::Tensor counter_randn_like(const at::Tensor& empty, const MaybeGenerator& generator) {
  static const auto op = sampler_named<at::Tensor>("aleator::randn_like");
  return takes_counter_noise(empty) ? op.call(empty, generator) : empty.normal_(0, 1, generator);
}

at::Tensor counter_binomial(const at::Tensor& count, const at::Tensor& prob,
                            const MaybeGenerator& generator) {
  static const auto op = sampler_named<at::Tensor, at::Tensor>("aleator::binomial");
  return takes_counter_noise(count) ? op.call(count, prob, generator)
                                    : torch_binomial(count, prob, generator);
}

at::Tensor counter_poisson(const at::Tensor& rate, const MaybeGenerator& generator) {
  static const auto op = sampler_named<at::Tensor>("aleator::poisson");
  return takes_counter_noise(rate) ? op.call(rate, generator) : torch_poisson(rate, generator);
}

// Saved programs and steps name these operators, so their names and schemas must stay.
TORCH_LIBRARY_FRAGMENT(aleator, library) {
  // To define them twice would end a process that loads a second copy of Aleator.
  if (c10::Dispatcher::singleton().findSchema({"aleator::rand_like", ""})) return;
  using at::Tensor;
  const auto define = [&](const char* name, const char* tensors, auto on_cpu, auto by_torch) {
    library.def(c10::str(name, "(", tensors, ", Generator? generator=None) -> Tensor").c_str(),
                {at::Tag::nondeterministic_seeded});
    library.impl(name, c10::kCPU, on_cpu);
    library.impl(name, c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
    // Other devices have counters of their own, and `vmap` has its rules for randomness.
    library.impl(name, c10::DispatchKey::CompositeExplicitAutograd, by_torch);
    library.impl(name, c10::DispatchKey::FuncTorchVmapMode, by_torch);
  };
  // NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes generators by value.
  define(
      "rand_like", "Tensor self",
      [](const Tensor& self, MaybeGenerator generator) {
        return draw_like(Sampler::kUniform, self, {}, generator);
      },
      [](const Tensor& self, MaybeGenerator generator) -> Tensor {
        return self.new_empty_symint(self.sym_sizes()).uniform_(0, 1, generator);
      });
  define(
      "randn_like", "Tensor self",
      [](const Tensor& self, MaybeGenerator generator) {
        return draw_like(Sampler::kNormal, self, {}, generator);
      },
      [](const Tensor& self, MaybeGenerator generator) -> Tensor {
        return self.new_empty_symint(self.sym_sizes()).normal_(0, 1, generator);
      });
  define(
      "binomial", "Tensor count, Tensor prob",
      [](const Tensor& count, const Tensor& prob, MaybeGenerator generator) {
        return draw_like(Sampler::kBinomial, count, {count, prob}, generator);
      },
      [](const Tensor& count, const Tensor& prob, MaybeGenerator generator) {
        return torch_binomial(count, prob, generator);
      });
  define(
      "poisson", "Tensor self",
      [](const Tensor& self, MaybeGenerator generator) {
        return draw_like(Sampler::kPoisson, self, self, generator);
      },
      [](const Tensor& self, MaybeGenerator generator) { return torch_poisson(self, generator); });
  // NOLINTEND(performance-unnecessary-value-param)
}

}  // namespace aleator::internal
