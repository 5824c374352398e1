#include "aleator/stochastic/internal/cpu/field.h"

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal::cpu {

bool Field::fits(const at::Tensor& t) {
  return can_read(physical_of(t)) && physical_of(t).is_contiguous() &&
         plates_of(t).has_equal_weights();
}

std::optional<Field> Field::read(const at::Tensor& t) {
  if (!fits(t) || !FastPathScope::take(FastPath::kArithmetic)) return std::nullopt;
  std::optional<Field> field(std::in_place, plates_of(t), t.scalar_type());
  with_numbers(physical_of(t), [&](const auto* first) {
    std::copy_n(first, field->numbers_.size(), field->numbers_.begin());
  });
  return field;
}

void Field::add(const Field& other, double scale) {
  dtype_ = c10::promoteTypes(dtype_, other.dtype_);
  if (plates_ == other.plates_) {
    for (size_t i = 0; i < numbers_.size(); ++i) numbers_[i] += scale * other.numbers_[i];
    return;
  }
  PlateSet all = plates_;
  all.add(other.plates_, "backward");
  if (all != plates_) add(std::exchange(*this, Field(all, dtype_)), 1);
  const Rows from = rows_within(plates_, other.plates_);
  for (size_t i = 0; i < from.size(); ++i) numbers_[i] += scale * other.numbers_[from[i]];
}

Field Field::summed_to(PlateSet plates, double scale) const {
  Field sums(std::move(plates), dtype_);
  const Rows into = rows_within(plates_, sums.plates_);
  for (size_t i = 0; i < into.size(); ++i) sums.numbers_[into[i]] += numbers_[i];
  for (double& sum : sums.numbers_) sum *= scale;
  return sums;
}

Field Field::sum_over(const Plate& plate) const {
  const int64_t repeats = plates_.contains(plate) ? 1 : plate.size();
  return summed_to(plates_.without(plate), static_cast<double>(repeats));
}

Field Field::mean_except(const PlateSet& kept) const {
  PlateSet shared;
  for (const Plate& plate : plates_) {
    if (kept.contains(plate)) shared.add(plate, "backward");
  }
  const double scale = plates_.equal_weight() / shared.equal_weight();
  return summed_to(std::move(shared), scale);
}

at::Tensor Field::physical(std::optional<at::ScalarType> dtype) const {
  at::Tensor t = empty(plates_.sizes(), dtype.value_or(dtype_));
  with_numbers(t, [&](auto* first) { std::ranges::copy(numbers_, first); });
  return t;
}

}  // namespace aleator::internal::cpu
