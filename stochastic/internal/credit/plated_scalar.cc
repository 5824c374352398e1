#include "aleator/stochastic/internal/credit/plated_scalar.h"

#include "aleator/wrapper/tracked/internal/tensor/reduction.h"
#include "aleator/wrapper/tracked/internal/tensor/tracked_impl.h"

namespace aleator::internal {

PlatedScalar PlatedScalar::constant(const at::Tensor& t) {
  if (std::optional<cpu::Field> field = cpu::Field::read(t)) return PlatedScalar(std::move(*field));
  return PlatedScalar(Tracked::make(physical_of(t).detach(), plates_of(t), {}));
}

at::Tensor PlatedScalar::tensor() const {
  return field_ ? Tracked::make(field_->physical(), field_->plates(), {}) : tensor_;
}

at::Tensor PlatedScalar::physical() const {
  return field_ ? field_->physical() : physical_of(tensor_).detach();
}

void PlatedScalar::add(const PlatedScalar& other, double scale) {
  if (!defined() && scale == 1) {
    *this = other;
  } else if (other.field_ && !tensor_.defined()) {
    if (!field_) field_.emplace(other.field_->plates(), at::kFloat);
    field_->add(*other.field_, scale);
  } else {
    *this =
        PlatedScalar(defined() ? tensor().add(other.tensor(), scale) : other.tensor_.mul(scale));
  }
}

void PlatedScalar::add_mean(const PlatedScalar& other, const PlateSet& kept, double scale) {
  if (!other.field_) return add(PlatedScalar(mean_except(other.tensor_, kept)), scale);
  if (other.field_->plates() == kept) return add(other, scale);
  add(PlatedScalar(other.field_->mean_except(kept)), scale);
}

PlatedScalar PlatedScalar::sum_over(const Plate& plate) const {
  if (field_) return PlatedScalar(field_->sum_over(plate));
  const PlateSet& plates = plates_of(tensor_);
  if (!plates.contains(plate)) return PlatedScalar(tensor_.mul(plate.size()));
  return PlatedScalar(
      Tracked::make(physical_of(tensor_).sum(plates.position(plate)), plates.without(plate), {}));
}

}  // namespace aleator::internal
