// Which operators become loops, and how. Anything else, and anything large, stays a call.
#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/WrapDimMinimal.h>
#include <c10/util/strides.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/program/internal/native/schedule.h"

namespace aleator::internal {
namespace {

// Past these many elements, libtorch's wider instructions repay the cost of calling it.
constexpr int64_t kMostElements = 1 << 12;
constexpr int64_t kMostCostlyElements = 1 << 8;
constexpr int64_t kMostProducts = 1 << 10;

// One instruction whose tensors all suit loops. A rule returns false before it adds any task.
class Lowering {
 public:
  Lowering(Schedule& schedule, const Noise& noise, const Instruction& call,
           const c10::FunctionSchema& schema)
      : s_(schedule), noise_(noise), call_(call), schema_(schema), name_(call.op.name) {
    name_.remove_prefix(name_.find("::") + 2);
    in_place_ = name_.ends_with('_');
    if (in_place_) name_.remove_suffix(1);
  }

  bool run() {
    using Rule = bool (Lowering::*)();
    static const auto* const rules = new absl::flat_hash_map<std::string, Rule>{
        {"_local_scalar_dense", &Lowering::expect},
        {"_to_copy", &Lowering::copy},
        {"clone", &Lowering::copy},
        {"index", &Lowering::look_up},
        {"_index_put_impl", &Lowering::add_to_rows},
        {"copy", &Lowering::copy},
        {"fill", &Lowering::copy},
        {"zero", &Lowering::copy},
        {"cat", &Lowering::join},
        {"stack", &Lowering::join},
        {"select_backward", &Lowering::unselect},
        {"pow", &Lowering::power},
        {"log_sigmoid_forward", &Lowering::log_sigmoid},
        {"sum", &Lowering::reduce<Row::kSum>},
        {"mean", &Lowering::reduce<Row::kSum>},
        {"amax", &Lowering::reduce<Row::kMax>},
        {"amin", &Lowering::reduce<Row::kMin>},
        {"any", &Lowering::reduce<Row::kMax>},
        {"all", &Lowering::reduce<Row::kMin>},
        {"_is_any_true", &Lowering::reduce<Row::kMax>},
        {"_is_all_true", &Lowering::reduce<Row::kMin>},
        {"argmax", &Lowering::reduce<Row::kArgmax>},
        {"_softmax", &Lowering::softmax},
        {"_log_softmax", &Lowering::softmax},
        {"_log_softmax_backward_data", &Lowering::log_softmax_backward},
        {"cumsum", &Lowering::cumsum},
        {"gather", &Lowering::gather},
        {"scatter_add", &Lowering::scatter_add},
        {"searchsorted", &Lowering::search},
        {"mm", &Lowering::product},
        {"addmm", &Lowering::product},
        {"uniform", &Lowering::uniform},
        {"binomial", &Lowering::binomial}};
    const bool has_result =
        in_place_ ? is_tensor(0)
                  : call_.writes.empty() && !call_.results.empty() && call_.results[0].is_slot();
    if (!has_result && name_ != "_local_scalar_dense") return false;
    const auto found = rules->find(std::string(name_));
    return found != rules->end() ? (this->*found->second)() : elementwise();
  }

 private:
  bool is_tensor(size_t i) const { return call_.arguments[i].is_slot(); }
  const View& tensor(size_t i) const { return s_.views[call_.arguments[i].slot]; }
  const c10::IValue& literal(size_t i) const { return call_.arguments[i].literal; }
  const View& result() const { return in_place_ ? tensor(0) : s_.views[call_.results[0].slot]; }
  bool is_operand(size_t i) const {
    return is_tensor(i) || (literal(i).isScalar() && !literal(i).isComplexDouble());
  }
  View operand(size_t i, at::ScalarType dtype) {
    return is_tensor(i) ? s_.as_type(tensor(i), dtype) : s_.number(literal(i).toScalar(), dtype);
  }
  int64_t dim_at(size_t i, int64_t rank) const {
    return c10::maybe_wrap_dim(literal(i).toInt(), rank);
  }
  View like(const View& view) { return s_.temporary(view.sizes, view.dtype); }

  bool has_defaults_from(size_t first) const {
    for (size_t i = first; i < call_.arguments.size(); ++i) {
      const std::optional<c10::IValue>& usual = schema_.arguments()[i].default_value();
      if (is_tensor(i) || !usual || !same_literal(literal(i), *usual)) return false;
    }
    return true;
  }

  // By torch's rule: a tensor outranks one of no dimensions, and that a number, within one kind.
  at::ScalarType common_dtype(const Elementwise& formula) const {
    std::tuple<int, int, int> best(-1, 0, 0);
    at::ScalarType common = at::kBool;
    for (int i = 0; i < formula.arity; ++i) {
      if (i == formula.condition) continue;
      const at::ScalarType dtype = is_tensor(i)            ? tensor(i).dtype
                                   : literal(i).isDouble() ? c10::get_default_dtype_as_scalartype()
                                                           : literal(i).toScalar().type();
      const int rank = !is_tensor(i) ? 0 : tensor(i).dim() == 0 ? 1 : 2;
      const std::tuple own(std::min(loop_type(dtype), 2), rank, loop_type(dtype));
      if (own > best) std::tie(best, common) = std::pair(own, dtype);
    }
    return common;
  }

  bool elementwise() {
    const Elementwise* formula = nullptr;
    for (size_t arity = 1; formula == nullptr; ++arity) {
      if (arity > std::min<size_t>(3, call_.arguments.size()) || !is_operand(arity - 1))
        return false;
      if (has_defaults_from(arity)) formula = find_elementwise(name_, static_cast<int>(arity));
    }
    const View& out = result();
    at::ScalarType dtype = name_.starts_with("logical_") ? at::kBool : common_dtype(*formula);
    // As in the exponential of an integer.
    if (!formula->gives_bool && !in_place_ && !c10::isFloatingType(dtype)) dtype = out.dtype;
    if (loop_type(dtype) < 0 || formula->kernels.at(loop_type(dtype)).strided == nullptr ||
        out.dtype != (formula->gives_bool ? at::kBool : dtype) ||
        (formula->is_costly && out.numel() > kMostCostlyElements)) {
      return false;
    }
    c10::SmallVector<View, 3> operands;
    for (int i = 0; i < formula->arity; ++i)
      operands.push_back(operand(i, i == formula->condition ? at::kBool : dtype));
    s_.map(*formula, out, operands);
    return true;
  }

  bool expect() {
    if (!is_tensor(0) || tensor(0).dtype != at::kBool) return false;
    const View flag = View{tensor(0).buffer, tensor(0).offset, {1}, {0}, at::kBool};
    Task& task = s_.along(find_row(Row::kExpect, at::kBool), {flag, flag}, 0, 0);
    task.loop.extent = call_.results[0].literal.toBool() ? 1 : 0;
    task.writes.clear();
    return true;
  }

  bool copy() {
    if (name_ == "zero") return s_.copy(result(), s_.number(0, result().dtype)), true;
    const size_t source = in_place_ || name_ == "copy" || name_ == "fill" ? 1 : 0;
    if (!is_operand(source) || (is_tensor(source) && tensor(source).dim() > result().dim()))
      return false;
    s_.copy(result(), is_tensor(source) ? tensor(source) : operand(source, result().dtype));
    return true;
  }

  bool join() {
    const int64_t dim = dim_at(1, result().dim());
    for (int64_t start = 0; const Operand& item : call_.arguments[0].items) {
      const View part =
          name_ == "stack" ? s_.views[item.slot].unsqueezed(dim) : s_.views[item.slot];
      s_.copy(result().narrowed(dim, start, part.sizes[dim]), part);
      start += part.sizes[dim];
    }
    return true;
  }

  bool unselect() {
    const int64_t dim = dim_at(2, result().dim());
    s_.copy(result(), s_.number(0, result().dtype));
    s_.copy(result().narrowed(dim, dim_at(3, result().sizes[dim]), 1), tensor(0).unsqueezed(dim));
    return true;
  }

  bool power() {
    const double exponent = !is_tensor(1) && is_operand(1) ? literal(1).toScalar().toDouble() : 0;
    if (!is_tensor(0) || tensor(0).dtype != result().dtype || !c10::isFloatingType(result().dtype))
      return false;
    if (exponent == 1) return s_.copy(result(), tensor(0)), true;
    if (exponent == 2) return s_.map("mul", result(), {tensor(0), tensor(0)}), true;
    // torch takes these as roots, which differ at -inf.
    return std::abs(exponent) != 0.5 && elementwise();
  }

  bool log_sigmoid() {
    const View& x = tensor(0);
    if (x.numel() > kMostCostlyElements || !call_.results[1].is_slot()) return false;
    const View& saved = s_.views[call_.results[1].slot];
    s_.map("exp", saved, s_.map("neg", like(x), s_.map("abs", like(x), x)));
    s_.map(
        "sub", result(),
        {s_.map("minimum", like(x), {x, s_.number(0, x.dtype)}), s_.map("log1p", like(x), saved)});
    return true;
  }

  template <Row kRow>
  bool reduce() {
    const View& source = tensor(0);
    const at::ScalarType dtype = kRow == Row::kArgmax ? source.dtype : result().dtype;
    if (find_row(kRow, dtype) == nullptr) return false;
    const c10::IValue dims = call_.arguments.size() > 2 ? literal(1) : c10::IValue();
    const std::vector<int64_t> named = dims.isInt()    ? std::vector{dims.toInt()}
                                       : dims.isList() ? dims.toIntVector()
                                                       : std::vector<int64_t>();
    if (named.empty() && (dims.isList() || kRow == Row::kArgmax)) return false;
    View kept = result();
    for (int64_t dim = 0; dim < source.dim() && result().dim() < source.dim(); ++dim) {
      const auto is_it = [&](int64_t one) { return c10::maybe_wrap_dim(one, source.dim()) == dim; };
      if (named.empty() || std::ranges::any_of(named, is_it)) kept = kept.unsqueezed(dim);
    }
    const View total = name_ == "mean" ? like(kept) : kept;
    s_.reduce(kRow, total, s_.as_type(source, dtype));
    if (name_ == "mean")
      s_.map("div", kept, {total, s_.number(source.numel() / kept.numel(), dtype)});
    return true;
  }

  View reduced(Row row, const View& source, int64_t dim) {
    View total = like(source.narrowed(dim, 0, 1));
    s_.reduce(row, total, source);
    return total;
  }

  bool softmax() {
    const View& x = tensor(0);
    if (x.dim() == 0 || x.numel() > kMostCostlyElements) return false;
    const int64_t dim = dim_at(1, x.dim());
    const View shifted = s_.map("sub", like(x), {x, reduced(Row::kMax, x, dim)});
    const View terms = s_.map("exp", like(x), shifted);
    const View total = reduced(Row::kSum, terms, dim);
    name_ == "_softmax" ? s_.map("div", result(), {terms, total})
                        : s_.map("sub", result(), {shifted, s_.map("log", like(total), total)});
    return true;
  }

  bool log_softmax_backward() {
    const View& gradient = tensor(0);
    if (gradient.dim() == 0 || gradient.numel() > kMostCostlyElements ||
        gradient.dtype != result().dtype) {
      return false;
    }
    s_.map("sub", result(),
           {gradient, s_.map("exp", like(gradient), tensor(1)),
            reduced(Row::kSum, gradient, dim_at(2, gradient.dim()))});
    return true;
  }

  bool cumsum() {
    const Kernel kernel = find_row(Row::kCumsum, result().dtype);
    if (kernel == nullptr || result().dim() == 0) return false;
    s_.along(kernel, {result(), operand(0, result().dtype)}, dim_at(1, result().dim()), 0);
    return true;
  }

  bool has_index(size_t place) const {
    return tensor(0).dim() > 0 && tensor(place).dim() == tensor(0).dim() &&
           tensor(place).dtype == at::kLong;
  }

  bool gather() {
    if (!has_index(2)) return false;
    const int64_t dim = dim_at(1, result().dim());
    s_.along(find_row(Row::kGather, result().dtype), {result(), tensor(0), tensor(2)}, dim, 0)
        .loop.extent = static_cast<int32_t>(tensor(0).sizes[dim]);
    return true;
  }

  bool scatter_add() {
    const Kernel kernel = find_row(Row::kScatterAdd, result().dtype);
    if (kernel == nullptr || !has_index(2) || tensor(3).dim() != result().dim()) return false;
    if (!in_place_) s_.copy(result(), tensor(0));
    const int64_t dim = dim_at(1, result().dim());
    View target = result();
    target.sizes = tensor(2).sizes;
    Task& task = s_.along(kernel, {target, tensor(3), tensor(2)}, dim, 2);
    task.loop.extent = static_cast<int32_t>(result().sizes[dim]);
    task.reads.push_back(target.buffer);
    return true;
  }

  // `table[index]` or its target, and the index, as tensors of the table's rank for a loop down the
  // rows. Nullopt unless there is one index, of integers, and `rows` has the whole result's shape.
  std::optional<std::pair<View, View>> down_rows(View rows) const {
    const std::vector<Operand>& indices = call_.arguments[1].items;
    if (indices.size() != 1 || !indices[0].is_slot()) return std::nullopt;
    const View& index = s_.views[indices[0].slot];
    const View& table = tensor(0);
    c10::DimVector whole(index.sizes);
    whole.append(table.sizes.begin() + 1, table.sizes.end());
    if (index.dtype != at::kLong || !index.is_contiguous() || rows.sizes != whole ||
        (index.dim() != 1 && !rows.is_contiguous())) {
      return std::nullopt;
    }
    if (index.dim() != 1) {
      rows.sizes = table.sizes;
      rows.sizes[0] = index.numel();
      rows.strides = c10::contiguous_strides(rows.sizes);
    }
    View column{index.buffer, index.offset, rows.sizes, c10::DimVector(rows.dim(), 0), at::kLong};
    column.strides[0] = 1;
    return std::pair(std::move(rows), std::move(column));
  }

  bool look_up() {
    const auto views = down_rows(result());
    if (!views) return false;
    s_.along(find_row(Row::kGather, result().dtype), {views->first, tensor(0), views->second}, 0, 0)
        .loop.extent = -static_cast<int32_t>(tensor(0).sizes[0]);
    return true;
  }

  bool add_to_rows() {
    const Kernel kernel = find_row(Row::kScatterAdd, result().dtype);
    const auto views = is_tensor(2) ? down_rows(tensor(2)) : std::nullopt;
    if (kernel == nullptr || !views || !in_place_ || !literal(3).toBool() ||
        tensor(2).dtype != result().dtype)
      return false;
    Task& task = s_.along(kernel, {result(), views->first, views->second}, 0, 2);
    task.loop.extent = -static_cast<int32_t>(result().sizes[0]);
    task.reads.push_back(result().buffer);
    return true;
  }

  bool search() {
    const Kernel kernel = find_row(Row::kUpperBound, tensor(0).dtype);
    if (kernel == nullptr || !is_tensor(1) || tensor(1).dtype != tensor(0).dtype ||
        tensor(1).dim() != tensor(0).dim() || !literal(3).toBool() || !has_defaults_from(4)) {
      return false;
    }
    s_.along(kernel, {result(), tensor(0), tensor(1)}, result().dim() - 1, 0).loop.extent =
        static_cast<int32_t>(tensor(0).sizes.back());
    return true;
  }

  bool product() {
    const size_t left = name_ == "addmm" ? 1 : 0;
    const View& out = result();
    const Kernel kernel = find_row(Row::kDot, out.dtype);
    const c10::DimVector all = {out.sizes[0], out.sizes[1], tensor(left).sizes[1]};
    if (kernel == nullptr || in_place_ || c10::multiply_integers(all) > kMostProducts ||
        !has_defaults_from(left + 2)) {
      return false;
    }
    View columns = tensor(left + 1);
    std::ranges::reverse(columns.sizes);
    std::ranges::reverse(columns.strides);
    const View sums = left == 0 ? out : like(out);
    s_.along(kernel,
             {sums.unsqueezed(2), tensor(left).unsqueezed(1).expanded(all), columns.expanded(all)},
             2, 1);
    if (left == 1) s_.map("add", out, {sums, tensor(0)});
    return true;
  }

  // The order of the elements decides which random number each gets, so there must be one row.
  bool sample(Row row, std::array<View, 2> parameters) {
    const Kernel kernel = find_row(row, result().dtype);
    if (kernel == nullptr || !result().is_contiguous()) return false;
    const auto as_row = [&](View view) {
      const bool is_number = view.numel() == 1;
      if (!is_number && (view.numel() != result().numel() || !view.is_contiguous())) {
        const View dense = like(result());
        s_.copy(dense, view);
        view = dense;
      }
      return View{view.buffer, view.offset, {result().numel()}, {is_number ? 0 : 1}, view.dtype};
    };
    Task& task =
        s_.along(kernel, {as_row(result()), as_row(parameters[0]), as_row(parameters[1])}, 0, 0);
    const c10::IValue& given = call_.arguments.back().literal;
    const at::Generator generator =
        given.isGenerator() ? given.toGenerator() : at::detail::getDefaultCPUGenerator();
    task.loop.data[3] = reinterpret_cast<char*>(
        at::check_generator<at::CPUGeneratorImpl>(noise_.stand_in(generator)));
    task.has_effects = true;
    return true;
  }

  bool uniform() {
    return in_place_ &&
           sample(Row::kUniform, {operand(1, result().dtype), operand(2, result().dtype)});
  }
  bool binomial() { return sample(Row::kBinomial, {tensor(0), tensor(1)}); }

  Schedule& s_;
  const Noise& noise_;
  const Instruction& call_;
  const c10::FunctionSchema& schema_;
  std::string_view name_;
  bool in_place_;
};

bool suits_loops(const Schedule& schedule, const Instruction& call) {
  bool suits = call.op.name.starts_with("aten::");
  const auto check = [&](int64_t slot) {
    const View& view = schedule.views[slot];
    const Buffer& buffer = schedule.buffers[view.buffer];
    suits = suits && buffer.device.is_cpu() && loop_type(view.dtype) >= 0 && view.numel() > 0 &&
            view.numel() <= kMostElements && buffer.bytes <= std::numeric_limits<int32_t>::max();
  };
  for_each_slot(call.arguments, check);
  for_each_slot(call.results, check);
  return suits;
}

}  // namespace

Schedule lower(const Code& code, const std::vector<at::Tensor>& inputs, const Noise& noise,
               bool uses_loops) {
  Schedule schedule;
  schedule.views.resize(code.slots.size());
  const auto define = [&](int64_t number) -> Buffer& {
    const Slot& slot = code.slots[number];
    schedule.views[number] = {std::ssize(schedule.buffers), 0, slot.sizes, slot.strides,
                              slot.dtype};
    const auto width = static_cast<int64_t>(c10::elementSize(slot.dtype));
    return schedule.buffers.emplace_back(
        Buffer{extent_of(slot.sizes, slot.strides) * width, slot.device});
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    Buffer& buffer = define(code.inputs[i]);
    buffer.fixed = inputs[i];
    buffer.is_input = true;
  }
  for (const Constant& constant : code.constants) define(constant.slot).fixed = constant.value;
  for (const Instruction& call : code.instructions) {
    host.check_interrupt();
    if (call.op.name == "aten::as_strided") {
      const Slot& slot = code.slots[call.results[0].slot];
      schedule.views[call.results[0].slot] = {schedule.views[call.arguments[0].slot].buffer,
                                              call.arguments[3].literal.toInt(), slot.sizes,
                                              slot.strides, slot.dtype};
      continue;
    }
    for_each_slot(call.results, define);
    // A buffer is made when it is first used.
    if (call.op.name == "aten::empty") continue;
    const c10::OperatorHandle op = find_operator("compile", call.op);
    if (uses_loops && suits_loops(schedule, call) &&
        Lowering(schedule, noise, call, op.schema()).run())
      continue;
    Task& task = schedule.tasks.emplace_back();
    task.call = &call;
    task.has_effects =
        traits_of(op).random || !call.op.name.starts_with("aten::") || call.op.name == kLoopTest;
    for_each_slot(call.arguments,
                  [&](int64_t slot) { task.reads.push_back(schedule.views[slot].buffer); });
    for_each_slot(call.results,
                  [&](int64_t slot) { task.writes.push_back(schedule.views[slot].buffer); });
    for (const int64_t memory : call.writes) task.writes.push_back(schedule.views[memory].buffer);
  }
  return schedule;
}

}  // namespace aleator::internal
