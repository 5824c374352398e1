// The loops that are no elementwise formulas.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/DistributionsHelper.h>

#include <cmath>

#include "aleator/dispatch/kernels/internal/draws.h"
#include "aleator/dispatch/program/internal/native/loops.h"

namespace aleator::internal {
namespace {

// One of a loop's arrays.
template <class T>
class Strided {
 public:
  Strided(const Loop& loop, size_t place)
      : first_(reinterpret_cast<T*>(loop.data[place])), stride_(loop.strides[place]) {}
  T& operator[](int64_t i) const { return first_[i * stride_]; }

 private:
  T* first_;
  int64_t stride_;
};

template <class T>
struct Rows {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

  static void sum(const Loop& loop) {
    const Strided<T> x(loop, 1);
    // Two totals, since each addition waits for the one before.
    std::array<Total, 2> totals{};
    int64_t i = 0;
    for (; i + 1 < loop.count; i += 2) totals = {totals[0] + x[i], totals[1] + x[i + 1]};
    Strided<T>(loop, 0)[0] = totals[0] + totals[1] + (i < loop.count ? x[i] : 0);
  }

  template <class Beats>
  static void extreme(const Loop& loop) {
    const Strided<T> x(loop, 1);
    T best = x[0];
    bool any_nan = false;
    for (int64_t i = 0; i < loop.count; ++i) {
      best = Beats()(x[i], best) ? x[i] : best;
      any_nan |= std::isnan(x[i]);
    }
    Strided<T>(loop, 0)[0] = any_nan ? std::numeric_limits<T>::quiet_NaN() : best;
  }

  // The first of the largest, and NaN is larger than any number.
  static void argmax(const Loop& loop) {
    const Strided<T> x(loop, 1);
    int64_t best = 0;
    for (int64_t i = 1; i < loop.count && !std::isnan(x[best]); ++i)
      best = x[i] <= x[best] ? best : i;
    Strided<int64_t>(loop, 0)[0] = best;
  }

  static void cumsum(const Loop& loop) {
    const Strided<T> result(loop, 0);
    const Strided<T> x(loop, 1);
    Total total = 0;
    for (int64_t i = 0; i < loop.count; ++i) result[i] = total += x[i];
  }

  static int64_t index_at(const Loop& loop, int64_t i) {
    int64_t index = Strided<int64_t>(loop, 2)[i];
    if (index < 0 && loop.extent < 0) index -= loop.extent;
    if (index < 0 || index >= std::abs(loop.extent)) throw GuardFailed();
    return index;
  }

  static void gather(const Loop& loop) {
    const Strided<T> result(loop, 0);
    const Strided<T> source(loop, 1);
    for (int64_t i = 0; i < loop.count; ++i)
      result[i] = (&source[i])[index_at(loop, i) * loop.strides[3]];
  }

  static void scatter_add(const Loop& shared) {
    // A copy, which no write to the target can change, stays in registers.
    const Loop loop = shared;
    const Strided<T> target(loop, 0);
    const Strided<T> source(loop, 1);
    for (int64_t i = 0; i < loop.count; ++i)
      (&target[i])[index_at(loop, i) * loop.strides[3]] += source[i];
  }

  static void upper_bound(const Loop& loop) {
    const Strided<T> sorted(loop, 1);
    const Strided<T> values(loop, 2);
    for (int64_t i = 0; i < loop.count; ++i) {
      int64_t low = 0;
      for (int64_t high = loop.extent; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        sorted[middle] > values[i] ? high = middle : low = middle + 1;
      }
      Strided<int64_t>(loop, 0)[i] = low;
    }
  }

  // It is private to the replay, so it needs no lock.
  static at::CPUGeneratorImpl* generator_of(const Loop& loop) {
    return reinterpret_cast<at::CPUGeneratorImpl*>(loop.data[3]);
  }

  static void torch_uniform(const Loop& loop) {
    const Strided<T> result(loop, 0);
    at::uniform_real_distribution<T> draw(Strided<T>(loop, 1)[0], Strided<T>(loop, 2)[0]);
    for (int64_t i = 0; i < loop.count; ++i) result[i] = draw(generator_of(loop));
  }

  static void keys(const Loop& loop) {
    const Strided<uint64_t> result(loop, 0);
    for (int64_t i = 0; i < loop.count; ++i) result[i] = generator_of(loop)->random64();
  }

  template <Sampler kSampler>
  static void draw(const Loop& loop) {
    const auto parameter = [&](size_t place) -> typename Draws<T>::Parameter {
      return {reinterpret_cast<const T*>(loop.data[place]), loop.strides[place]};
    };
    Draws<T>{kSampler, Strided<uint64_t>(loop, 1)[0], {parameter(2), parameter(3)}}.fill(
        &Strided<T>(loop, 0)[0], loop.count);
  }

  static void check(const Loop& loop) {
    const Strided<T> holds(loop, 0);
    for (int64_t i = 0; i < loop.count; ++i) {
      if (!holds[i]) throw GuardFailed();
    }
  }

  static Kernel find(Row row) {
    if (row == Row::kMax) return &extreme<std::greater<>>;
    if (row == Row::kMin) return &extreme<std::less<>>;
    if (row == Row::kGather) return &gather;
    if constexpr (std::is_same_v<T, bool>) {
      return row == Row::kCheck ? &check : nullptr;
    } else {
      if constexpr (std::is_floating_point_v<T>) {
        if (row == Row::kUniform) return &draw<Sampler::kUniform>;
        if (row == Row::kNormal) return &draw<Sampler::kNormal>;
        if (row == Row::kBinomial) return &draw<Sampler::kBinomial>;
        if (row == Row::kPoisson) return &draw<Sampler::kPoisson>;
        if (row == Row::kTorchUniform) return &torch_uniform;
      } else if (row == Row::kKeys) {
        return &keys;
      }
      if (row == Row::kSum) return &sum;
      if (row == Row::kArgmax) return &argmax;
      if (row == Row::kCumsum) return &cumsum;
      if (row == Row::kScatterAdd) return &scatter_add;
      return row == Row::kUpperBound ? &upper_bound : nullptr;
    }
  }
};

}  // namespace

Kernel find_row(Row row, at::ScalarType dtype) {
  constexpr std::array kFinders = {&Rows<bool>::find, &Rows<int64_t>::find, &Rows<float>::find,
                                   &Rows<double>::find};
  return loop_type(dtype) < 0 ? nullptr : kFinders.at(loop_type(dtype))(row);
}

}  // namespace aleator::internal
