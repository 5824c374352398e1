// The estimators that fit the VAE, by the names of the flag.
#pragma once

#include "aleator/aleator.h"

namespace vae {

std::string estimator_names();
std::shared_ptr<const aleator::Estimator> make_estimator(const std::string& name, int64_t samples);

}  // namespace vae
