#include "aleator/stochastic/internal/objective/plated_scalar.h"

#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal {

PlatedScalar PlatedScalar::constant(const at::Tensor& t) {
  if (std::optional<cpu::Field> field = cpu::Field::read(t)) return PlatedScalar(std::move(*field));
  return PlatedScalar(make_tracked(physical_of(t).detach(), plates_of(t), {}));
}

at::Tensor PlatedScalar::unscaled() const {
  return field_ ? make_tracked(field_->physical(), field_->plates(), {}) : tensor_;
}

at::Tensor PlatedScalar::tensor() const { return scale_ == 1 ? unscaled() : tensor_.mul(scale_); }

at::Tensor PlatedScalar::physical() const {
  return field_ ? field_->physical() : physical_of(tensor()).detach();
}

void PlatedScalar::add(const PlatedScalar& other, double scale) {
  if (!defined() && (scale == 1 || !other.field_)) {
    *this = other;
    scale_ *= scale;
  } else if (other.field_ && !tensor_.defined()) {
    if (!field_) field_.emplace(other.field_->plates(), at::kFloat);
    field_->add(*other.field_, scale);
  } else {
    if (scale_ == 0) *this = PlatedScalar(tensor());
    at::Tensor own = unscaled();
    at::Tensor added = other.unscaled();
    if (own.is_cpu() && !plates_of(own).empty()) own = own.to(added.device());
    if (!own.is_cpu() && !(added.is_cpu() && plates_of(added).empty()))
      added = added.to(own.device());
    *this = PlatedScalar(own.add(added, scale * other.scale_ / scale_), scale_);
  }
}

void PlatedScalar::add_mean(const PlatedScalar& other, const PlateSet& kept, double scale) {
  if (!other.field_) return add({mean_except(other.tensor_, kept), other.scale_}, scale);
  if (other.field_->plates() == kept) return add(other, scale);
  add(PlatedScalar(other.field_->mean_except(kept)), scale);
}

PlatedScalar PlatedScalar::sum_over(const Plate& plate) const {
  if (field_) return PlatedScalar(field_->sum_over(plate));
  const PlateSet& plates = plates_of(tensor_);
  if (!plates.contains(plate)) return {tensor_, scale_ * static_cast<double>(plate.size())};
  return {make_tracked(physical_of(tensor_).sum(plates.position(plate)), plates.without(plate), {}),
          scale_};
}

double product_of_sizes(c10::ArrayRef<Plate> plates) {
  double product = 1;
  for (const Plate& plate : plates) product *= inverse_weight(plate);
  return product;
}

}  // namespace aleator::internal
