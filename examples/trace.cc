// Records one step of a small model, and shows it in every way.
//
//   trace FOLDER && dot -Tsvg -O FOLDER/*.dot    # and open FOLDER/trace.json in Perfetto
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "aleator/aleator.h"

namespace al = aleator;

namespace {

void show(const std::filesystem::path& folder) {
  const at::Tensor batch = at::randn({100, 8});
  const at::Tensor encoder = at::randn({10, 8}).requires_grad_();
  const at::Tensor styles = at::randn({2, 10}).requires_grad_();
  const at::Tensor decoder = at::randn({8, 2}).requires_grad_();

  const al::NoValidation keep_the_picture_small;
  al::Trace trace;
  al::Graph graph;
  const at::Tensor x = al::independent(batch, 0, "data");
  const auto q = [&] {
    const al::NamedScope scope("encoder");
    return al::OneHotCategorical::from_logits(at::linear(x, encoder));
  }();
  const at::Tensor digit = graph.sample("digit", q, al::ScoreFunction(4));
  const at::Tensor style = graph.sample("style", al::Normal(at::linear(digit, styles), 1.0));
  {
    const al::NamedScope scope("decoder");
    graph.add_cost("reconstruction", at::linear(style, decoder).sub(x).square().sum());
  }
  graph.add_cost("first digit", digit.select(0, 0));
  graph.backward();
  trace.stop();

  std::cout << trace.listing() << "\n" << trace.table() << "\n" << graph.credit_table();
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "trace.json") << trace.chrome_json();
  std::ofstream(folder / "calls.dot") << trace.dot();
  std::ofstream(folder / "model.dot") << graph.dot();
}

}  // namespace

int main(int argc, char** argv) try {
  show(argc > 1 ? argv[1] : "out");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
