// The estimators that fit the VAE, by the names of the flag.
#pragma once

#include "aleator/stochastic/checker.h"
#include "aleator/stochastic/distributions/distributions.h"
#include "aleator/stochastic/estimators/estimators.h"

namespace vae {

std::string estimator_names();
std::shared_ptr<const aleator::Estimator> make_estimator(const std::string& name, int64_t samples);

}  // namespace vae
