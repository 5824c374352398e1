// Trains the VAE of model.h. README.md says what it prints and writes.
#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/usage.h>
#include <absl/strings/str_format.h>
#include <torch/optim/adam.h>
#include <torch/utils.h>

#include <iostream>

#include "aleator/stochastic/compile.h"
#include "examples/vae/estimators.h"
#include "examples/vae/idx.h"
#include "examples/vae/model.h"
#include "examples/vae/pictures.h"

ABSL_FLAG(std::string, estimator, "leave_one_out", "one of " + vae::estimator_names());
ABSL_FLAG(int64_t, samples, 4, "the estimator's samples of the code for each image");
ABSL_FLAG(std::optional<int64_t>, classes, std::nullopt,
          "of each variable in the code; by default 8, or 2 with arm and disarm");
ABSL_FLAG(std::optional<int64_t>, epochs, std::nullopt,
          "passes over the data; by default, enough for 3,000 steps");
ABSL_FLAG(std::optional<int64_t>, latents, std::nullopt,
          "categorical variables in the code; by default 6, or 2 with enumerate");
ABSL_FLAG(uint64_t, seed, 0, "the random seed");
ABSL_FLAG(std::string, output, "out", "the folder for the pictures");
ABSL_FLAG(std::string, data, "",
          "a file of IDX images, gzipped or not; by default, 1,797 handwritten digits");

namespace vae {
namespace {

namespace al = aleator;

constexpr int64_t kBatch = 50;

int64_t in_range(const char* flag, int64_t value, int64_t most) {
  TORCH_CHECK(value >= 1 && value <= most, "--", flag, " must be from 1 to ", most, ", but is ",
              value);
  return value;
}

void add_objective(Vae& model, al::Graph& graph, const at::Tensor& images,
                   const al::Estimator& estimator) {
  if (dynamic_cast<const al::Vimco*>(&estimator) != nullptr) {
    model.add_bound(graph, images, estimator);
  } else {
    model.add_costs(graph, images, estimator);
  }
}

// Summed over the encoder's parameters.
double gradient_variance(Vae& model, const at::Tensor& images, const al::Candidate& candidate) {
  const auto one_batch = [&](al::Graph& graph, const al::Estimator& estimator) {
    add_objective(model, graph, images, estimator);
  };
  // The variance needs no reference, and any will do.
  const std::vector<at::Tensor> parameters = model.encoder_parameters();
  const al::CheckOptions options{.runs = 50, .warmup = 0, .reference = parameters};
  return al::check_estimators(one_batch, parameters, {candidate}, options).checks[0].variance;
}

// Bazel puts a program's data files beside it, or beside the test that runs it.
std::string bundled_digits(const std::string& program) {
  const char* tests = std::getenv("TEST_SRCDIR");
  return (tests != nullptr ? tests : program + ".runfiles") + "/aleator/examples/vae/digits.idx.gz";
}

// The mean log-likelihood of `held_out` when each pixel is a coin of its own: the score to beat.
double independent_pixels(const at::Tensor& training, const at::Tensor& held_out) {
  const auto frequency = [](const at::Tensor& images, double prior) {
    at::Tensor ones = at::full(images.size(1), prior, at::kDouble);
    for (const at::Tensor& batch : images.split(kBatch)) ones += batch.sum(0);
    return ones / (static_cast<double>(images.size(0)) + 2 * prior);
  };
  const auto coins = al::Bernoulli::from_probs(frequency(training, 1));
  const al::NoValidation fractions_are_means;
  return coins.log_prob(frequency(held_out, 0)).sum().item<double>();
}

double train_epoch(const al::CompiledStep& step, torch::optim::Optimizer& optimiser,
                   const at::Tensor& images) {
  double total = 0;
  for (const at::Tensor& rows : at::randperm(images.size(0)).split(kBatch)) {
    optimiser.zero_grad();
    const at::Tensor loss = step({images.index_select(0, rows).to(at::kFloat)});
    total -= loss.item<double>() * static_cast<double>(rows.size(0));
    optimiser.step();
  }
  return total / static_cast<double>(images.size(0));
}

double evaluate(Vae& model, const at::Tensor& images) {
  const at::NoGradGuard no_grad;
  double total = 0;
  for (const at::Tensor& batch : images.split(kBatch)) {
    al::Graph graph;
    model.add_costs(graph, batch.to(at::kFloat), al::ScoreFunction({.samples = 10}));
    total -= graph.surrogate().item<double>() * static_cast<double>(batch.size(0));
  }
  return total / static_cast<double>(images.size(0));
}

void run(const std::string& program) {
  const std::string name = absl::GetFlag(FLAGS_estimator);
  const std::shared_ptr<const al::Estimator> estimator =
      make_estimator(name, in_range("samples", absl::GetFlag(FLAGS_samples), 1000));
  const bool exact = name == "enumerate";
  const int64_t latents =
      in_range("latents", absl::GetFlag(FLAGS_latents).value_or(exact ? 2 : 6), exact ? 4 : 100);
  const int64_t classes = in_range(
      "classes", absl::GetFlag(FLAGS_classes).value_or(name.ends_with("arm") ? 2 : 8), 100);
  const std::string data = absl::GetFlag(FLAGS_data);
  const at::Tensor images = read_idx_images(data.empty() ? bundled_digits(program) : data);
  TORCH_CHECK(images.size(0) >= 2, "'", data,
              "' holds one image; give at least 2, to hold one out");

  const at::Tensor rows = images.flatten(1).gt(127);
  const int64_t count = rows.size(0) - std::max<int64_t>(1, rows.size(0) / 6);
  const at::Tensor training = rows.slice(0, 0, count);
  const at::Tensor held_out = rows.slice(0, count);
  const int64_t steps = (count + kBatch - 1) / kBatch;
  const int64_t epochs = in_range(
      "epochs", absl::GetFlag(FLAGS_epochs).value_or((3000 + steps - 1) / steps), 1'000'000);
  const std::filesystem::path output = absl::GetFlag(FLAGS_output);
  prepare_folder(output);

  torch::manual_seed(absl::GetFlag(FLAGS_seed));
  Vae model(rows.size(1), latents, classes);
  torch::optim::Adam optimiser(model.parameters(), 2e-3);
  absl::PrintF("Training on %d images of %dx%d pixels with %s; %d are held out.\n", count,
               images.size(1), images.size(2), name, held_out.size(0));
  const al::CompiledStep step =
      al::compile([&](al::Graph& graph, const std::vector<at::Tensor>& inputs) {
        add_objective(model, graph, inputs[0], *estimator);
      });
  std::vector<Epoch> curve;
  for (int64_t epoch = 1; epoch <= epochs; ++epoch) {
    const double elbo = train_epoch(step, optimiser, training);
    curve.push_back({elbo, evaluate(model, held_out)});
    if (epoch != 1 && epoch != epochs && epoch % std::max<int64_t>(1, epochs / 10) != 0) continue;
    absl::PrintF("epoch %4d/%d   ELBO: training %8.2f   held out %8.2f\n", epoch, epochs, elbo,
                 curve.back().held_out_elbo);
    std::fflush(stdout);
  }

  absl::PrintF("Variance of the encoder's gradient on one batch: %.3g\n",
               gradient_variance(model, training.slice(0, 0, kBatch).to(at::kFloat), estimator));

  const at::NoGradGuard no_grad;
  const at::Tensor shown = held_out.slice(0, 0, 12).to(at::kFloat);
  write_image_grid(
      output / "reconstructions.png",
      at::stack({shown, model.reconstruct(shown)}).unflatten(2, images.sizes().slice(1)));
  write_learning_curve(output / "learning_curve.svg", curve);
  absl::PrintF("Held-out ELBO: %.2f nats an image (independent pixels: %.2f)\n",
               curve.back().held_out_elbo, independent_pixels(training, held_out));
  absl::PrintF("Wrote reconstructions.png and learning_curve.svg in %s\n", output.string());
}

}  // namespace
}  // namespace vae

int main(int argc, char** argv) {
  try {
    absl::SetProgramUsageMessage("Trains a VAE with discrete latents. Usage: ./dev demo [FLAGS]");
    const std::vector<char*> rest = absl::ParseCommandLine(argc, argv);
    TORCH_CHECK(rest.size() == 1, "unexpected argument '", rest[1], "'; see --help");
    vae::run(rest[0]);
    return 0;
  } catch (const c10::Error& error) {
    std::cerr << "demo: " << error.msg() << "\n";
  } catch (const std::exception& error) {
    std::cerr << "demo: " << error.what() << "\n";
  }
  return 1;
}
