// Makes random operators draw along plates that their inputs lack.
//
// `loc + scale * at::randn(shape)` gives every sample of a plated `loc` the same noise, because
// `randn` has no input to take plates from. Under this mode, each sample gets its own, which
// only lanes share.
#pragma once

#include "aleator/dispatch/mode.h"
#include "aleator/wrapper/tracked/interface/link.h"

namespace aleator::internal {

class IndependentNoise final : public Mode {
 public:
  explicit IndependentNoise(const PlateSet& plates) : plates_(present(plates)) {}

  Values handle(const Call& call) override;

 private:
  at::Tensor with_plates(const at::Tensor& tensor, const Call& call) const;
  Values run_factory(const Call& call) const;

  PlateSet plates_;
};

}  // namespace aleator::internal
