// Captures a function, simplifies it, saves and loads it, and checks it on a second back end.
//
//   replay FILE
#include <ATen/ops/ones.h>
#include <ATen/ops/rand.h>

#include <iostream>

#include "aleator/aleator.h"

namespace al = aleator;

namespace {

void show(const std::filesystem::path& file) {
  const at::Tensor weight = at::rand({3, 3});
  const al::TensorFunction function = [&](const std::vector<at::Tensor>& inputs) {
    const at::Tensor& x = inputs[0];
    const at::Tensor unused = x.exp();
    const at::Tensor y = x.matmul(weight).tanh().add(x.matmul(weight));
    y.select(0, 0).mul_(2);
    return std::vector{x.sum().gt(0).item<bool>() ? y : y.neg()};
  };

  al::capture(function, {at::ones({2, 3})}).simplified().save(file);
  const al::Program program = al::Program::load(file);
  std::cout << program.listing() << "\n";

  const at::Tensor x = at::rand({2, 3});
  const al::TensorFunction loops = al::with_backend(al::Float64Backend(), program);
  std::cout << "against the function: " << al::verify(program, function, {x}) << "\n";
  std::cout << "against float64 loops: " << al::verify(program, loops, {x}) << "\n";
  try {
    program({x.neg()});
  } catch (const c10::Error& refusal) {
    std::cout << refusal.what_without_backtrace() << "\n";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  show(argc > 1 ? argv[1] : "program.safetensors");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
