#include "tests/support/program.h"

#include <random>

namespace aleator::test {
namespace {

using Apply = Tensor (*)(const Tensor& a, const Tensor& b, int64_t n);

#define OPERATOR(name, ...)                                               \
  {#name,                                                                 \
   []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b, \
      [[maybe_unused]] int64_t n) -> Tensor { return __VA_ARGS__; }}

// All exact on the small whole numbers that inputs hold, so no comparison hangs on rounding.
const std::map<std::string, Apply> kOperators = {
    OPERATOR(add, a + b),
    OPERATOR(mul, a* b),
    OPERATOR(sub_scalar, n - a),
    OPERATOR(maximum, at::maximum(a, b)),
    OPERATOR(matmul, a.matmul(b)),
    OPERATOR(less, a < b),
    OPERATOR(to_bool, a.to(at::kBool)),
    OPERATOR(to_double, a.to(at::kDouble)),
    OPERATOR(where, at::where(a > 0, b, a)),
    OPERATOR(sum, a.sum(n)),
    OPERATOR(sum_keepdim, a.sum(n, true)),
    OPERATOR(sum_all, a.sum()),
    OPERATOR(amax_keepdim, a.amax(n, true)),
    OPERATOR(any, a.any(n)),
    OPERATOR(cumsum, a.cumsum(n)),
    OPERATOR(cat, at::cat({a, b}, n)),
    OPERATOR(roll, a.roll(1, n)),
    OPERATOR(clone, a.clone()),
    OPERATOR(detach, a.detach()),
    OPERATOR(transpose, a.transpose(0, n)),
    OPERATOR(select, a.select(n, -1)),
    OPERATOR(slice, a.slice(n, 1)),
    OPERATOR(unsqueeze, a.unsqueeze(n)),
    OPERATOR(diagonal, a.diagonal()),
    OPERATOR(unfold, a.unfold(n, 1, 2)),
    OPERATOR(flatten, a.flatten()),
    OPERATOR(expand, a.expand_as(b).clone()),
    OPERATOR(add_, a.add_(b.clone())),
    OPERATOR(copy_, a.copy_(b.clone())),
    OPERATOR(masked_fill_, a.masked_fill_(b > 0, n)),
    OPERATOR(cumsum_, a.cumsum_(n)),
};

constexpr int64_t kFirst = 2;
constexpr int64_t kSecond = 3;

Tensors run(const Program& program, Tensors all) {
  for (const Step& step : program.steps) {
    all.push_back(kOperators.at(step.op)(all[step.a], all[step.b], step.n));
  }
  return all;
}

// Each input as [first, second, ...], the same along the plates that it lacks.
Tensor random_input(const ProgramInput& input, const at::Generator& generator) {
  std::vector<int64_t> sizes = {input.plates & 1 ? kFirst : 1, input.plates & 2 ? kSecond : 1};
  sizes.insert(sizes.end(), input.sizes.begin(), input.sizes.end());
  const Tensor numbers = at::randint(-3, 4, sizes, generator, at::kDouble);
  sizes[0] = kFirst;
  sizes[1] = kSecond;
  return numbers.expand(sizes);
}

// Every value of the program as [first, second, ...].
Tensors run_loop(const Program& program, const Tensors& inputs) {
  std::vector<Tensors> samples(program.inputs.size() + program.steps.size());
  for (int64_t i = 0; i < kFirst * kSecond; ++i) {
    Tensors own;
    for (const Tensor& input : inputs) own.push_back(input[i / kSecond][i % kSecond].clone());
    for (size_t k = 0; const Tensor& value : run(program, own)) samples[k++].push_back(value);
  }
  Tensors stacked;
  for (const Tensors& value : samples) {
    stacked.push_back(at::stack(value).unflatten(0, {kFirst, kSecond}));
  }
  return stacked;
}

Tensors run_tracked(const Program& program, const Tensors& inputs, const Plate& first,
                    const Plate& second) {
  Tensors tracked;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor value = inputs[i];
    std::vector<Plate> own;
    if (program.inputs[i].plates & 1) own.push_back(first);
    if (program.inputs[i].plates & 2) own.push_back(second);
    if (!(program.inputs[i].plates & 2)) value = value.select(1, 0);
    if (!(program.inputs[i].plates & 1)) value = value.select(0, 0);
    tracked.push_back(tag(wrap(value.clone(at::MemoryFormat::Contiguous), own), std::to_string(i)));
  }
  return run(program, tracked);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Program& program) {
  size_t next = 0;
  for (const ProgramInput& input : program.inputs) {
    out << "v" << next++ << " = input " << at::IntArrayRef(input.sizes) << ", plates "
        << input.plates << "\n";
  }
  for (const Step& step : program.steps) {
    out << "v" << next++ << " = " << step.op << "(v" << step.a << ", v" << step.b << ", " << step.n
        << ")\n";
  }
  return out;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, apply] : kOperators) names.push_back(name);
  return names;
}

Program random_program(uint64_t seed) {
  std::mt19937_64 bits(seed);
  const auto below = [&](size_t bound) { return static_cast<int64_t>(bits() % bound); };
  Program program;
  Tensors all;
  for (int i = 0; i < 3; ++i) {
    ProgramInput input{.sizes = std::vector<int64_t>(below(4)),
                       .plates = static_cast<int>(below(4))};
    for (int64_t& size : input.sizes) size = below(5) == 0 ? 1 : 2 + below(2);
    all.push_back(at::zeros(input.sizes, at::kDouble));
    program.inputs.push_back(input);
  }
  // Keeps the steps that one sample can run.
  const std::vector<std::string> names = operator_names();
  while (program.steps.size() < 12) {
    const Step step{names[below(names.size())], static_cast<size_t>(below(all.size())),
                    static_cast<size_t>(below(all.size())), below(4) - 2};
    try {
      all.push_back(kOperators.at(step.op)(all[step.a], all[step.b], step.n));
      program.steps.push_back(step);
    } catch (const c10::Error&) {
      continue;
    }
  }
  return program;
}

Verdict check_laws(const Program& program) {
  const at::Generator generator = at::detail::createCPUGenerator(0);
  Tensors inputs;
  for (const ProgramInput& input : program.inputs) inputs.push_back(random_input(input, generator));
  Tensors expected;
  try {
    expected = run_loop(program, inputs);
  } catch (const c10::Error&) {
    return {};
  }
  const Plate first("first", kFirst);
  const Plate second("second", kSecond);
  Tensors actual;
  try {
    actual = run_tracked(program, inputs, first, second);
  } catch (const c10::Error& error) {
    if (error.msg().find("cannot grow it") != std::string::npos) return {};
    return {true, "threw: " + error.msg()};
  }
  for (size_t k = 0; k < actual.size(); ++k) {
    const auto same = close(unwrap(actual[k], {first, second}), expected[k]);
    if (!same) return {true, c10::str("v", k, ": ", same.message())};
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensors changed = inputs;
    changed[i] = random_input(program.inputs[i], generator) + 1;
    const Tensors after = run_loop(program, changed);
    for (size_t k = 0; k < actual.size(); ++k) {
      if (!after[k].equal(expected[k]) &&
          std::ranges::count(tags(actual[k]), std::to_string(i)) == 0) {
        return {true, c10::str("v", k, " changes with v", i, " but lacks its tag")};
      }
    }
  }
  return {true, ""};
}

Program shrink(Program program, const std::function<bool(const Program&)>& fails) {
  for (size_t i = program.steps.size(); i-- > 0;) {
    // Later steps use the dropped step's first operand in place of its result.
    Program smaller = program;
    const size_t dropped = program.inputs.size() + i;
    smaller.steps.erase(smaller.steps.begin() + static_cast<ptrdiff_t>(i));
    for (Step& step : smaller.steps) {
      for (size_t* operand : {&step.a, &step.b}) {
        if (*operand >= dropped) *operand = *operand == dropped ? program.steps[i].a : *operand - 1;
      }
    }
    if (fails(smaller)) return shrink(smaller, fails);
  }
  return program;
}

}  // namespace aleator::test
