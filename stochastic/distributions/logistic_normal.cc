#include "aleator/stochastic/distributions/logistic_normal.h"

namespace aleator {

namespace {

class NamedNormal final : public Normal {
 public:
  NamedNormal(const Parameter& loc, const Parameter& scale)
      : Normal("LogisticNormal", loc, scale) {}
};

Normal vector_normal(const Parameter& loc, const Parameter& scale) {
  const NamedNormal checked(loc, scale);
  const NoValidation checked_already;
  if (!checked.batch_shape().empty()) return {loc, scale};
  return {(loc.tensor() != nullptr ? *loc.tensor() : checked.loc()).unsqueeze(0), scale};
}

}  // namespace

LogisticNormal::LogisticNormal(const Parameter& loc, const Parameter& scale)
    : TransformedDistribution(vector_normal(loc, scale), {StickBreakingTransform()}) {}

}  // namespace aleator
