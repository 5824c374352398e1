#include "aleator/wrapper/tracked/plate.h"

#include <ATen/ops/full.h>

#include <atomic>
#include <ostream>

#include "aleator/wrapper/tracked/interface/release.h"

namespace aleator {

namespace {

internal::PlateSpec weighted_spec(std::string name, int64_t size, at::Tensor weights) {
  TORCH_CHECK(size < 0 || (weights.defined() && weights.is_floating_point() &&
                           weights.sizes().equals(size)),
              "Plate '", name, "': weights must be a floating-point tensor of shape [", size, "]");
  return {.name = std::move(name), .size = size, .weights = std::move(weights)};
}

internal::PlateSpec spec_with(std::string name, int64_t size, Plate::Options options) {
  internal::PlateSpec spec = options.weights.defined()
                                 ? weighted_spec(std::move(name), size, std::move(options.weights))
                                 : internal::PlateSpec{std::move(name), size};
  if (options.ordered) spec.role = internal::Role::kTime;
  spec.total = options.total;
  if (options.total) {
    TORCH_CHECK(!options.ordered && !spec.weights.defined(), "Plate '", spec.name,
                "': total gives each datum of a minibatch the weight total / size, so it takes ",
                "neither weights nor ordered; scale your weights by that instead");
    TORCH_CHECK(size > 0 && *options.total >= size, "Plate '", spec.name,
                "': total is the number of data that the minibatch comes from, so 1 <= size <= ",
                "total must hold, but size is ", size, " and total is ", *options.total);
    spec.common_weight = static_cast<double>(*options.total) / static_cast<double>(size);
  } else if (options.ordered && !spec.weights.defined()) {
    spec.common_weight = 1;
  }
  if (spec.common_weight > 0 && size >= 0)
    spec.weights = at::full(size, spec.common_weight, at::kFloat);
  return spec;
}

}  // namespace

uint64_t internal::next_id() {
  static std::atomic<uint64_t> clock = 1;
  return clock.fetch_add(1, std::memory_order_relaxed);
}

internal::PlateState::PlateState(PlateSpec spec) : PlateSpec(std::move(spec)), id(next_id()) {
  TORCH_CHECK(size >= 0, "Plate '", name, "': size must not be negative, but is ", size);
  if (ancestry == 0) ancestry = id;
}

internal::PlateState::~PlateState() {
  weights.reset();
  if (link) release_iteratively(std::move(link));
}

Plate::Plate(internal::PlateSpec spec)
    : state_(c10::make_intrusive<internal::PlateState>(std::move(spec))) {}

Plate::Plate(std::string name, int64_t size) : Plate(internal::PlateSpec{std::move(name), size}) {}

Plate::Plate(std::string name, int64_t size, at::Tensor weights)
    : Plate(weighted_spec(std::move(name), size, std::move(weights))) {}

Plate::Plate(std::string name, int64_t size, Options options)
    : Plate(spec_with(std::move(name), size, std::move(options))) {}

std::ostream& operator<<(std::ostream& out, const Plate& plate) {
  out << plate.name();
  if (const int64_t occurrence = internal::state_of(plate).occurrence)
    out << "[" << occurrence << "]";
  return out << " (" << plate.size() << ")";
}

}  // namespace aleator
