// The samplers of Note [Noise from a counter], on plain memory and as operators.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

namespace aleator::internal {

enum class Sampler : uint8_t { kUniform, kNormal, kBinomial, kPoisson };

// Takes a key from this generator, or from the default one of the CPU.
uint64_t next_key(const std::optional<at::Generator>& generator);

// One element of a draw of counts. The parameters are the trials and the chance; or the rate, and
// nothing. Both end for any parameters, and give NaN for those that make no sense.
double binomial_element(uint64_t key, int64_t element, double trials, double chance);
double poisson_element(uint64_t key, int64_t element, double rate, double unused);

// The elements of a draw. `T` is float or double.
template <class T>
struct Draws {
  // A parameter's values, with a stride of 0 or 1.
  struct Parameter {
    const T* first = nullptr;
    int64_t stride = 0;
  };

  // Many are split over torch's threads.
  void fill(T* result, int64_t count) const;

  Sampler sampler;
  uint64_t key;
  std::array<Parameter, 2> parameters;
};

// These do what torch's functions of the same names do, without a gradient. For floats and doubles
// they are the operators `aleator::rand_like` and so on, which modes and compiled steps see, and
// which draw from a counter on the CPU. All else is left to torch's samplers.
at::Tensor counter_rand_like(const at::Tensor& empty,
                             const std::optional<at::Generator>& generator);
at::Tensor counter_randn_like(const at::Tensor& empty,
                              const std::optional<at::Generator>& generator);
at::Tensor counter_binomial(const at::Tensor& count, const at::Tensor& prob,
                            const std::optional<at::Generator>& generator);
at::Tensor counter_poisson(const at::Tensor& rate, const std::optional<at::Generator>& generator);

}  // namespace aleator::internal
