// For `y = (x * w).sum()` over 20 floats, in vectors of 8, this prints in effect:
//
//   auto w = splat(*p1), total = splat(0);
//   for (I64 t0 = 0; t0 < 3; ++t0) {
//     const I64 i0 = min(t0 * 8, 12);
//     total += i0 + {0, 1, ..., 7} >= t0 * 8 ? load(p0 + i0) * w : 0;
//   }
//   *p2 = fold(total);
#include "aleator/dispatch/program/internal/fusion/nest_printer.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <set>

#include "aleator/dispatch/program/internal/fusion/loop_order.h"

namespace aleator::internal {
namespace {

using absl::StrAppend;
using absl::StrCat;

// A float total of more terms than this, in one lane, would round noticeably.
constexpr int64_t kMostFloatTerms = 128;

// A formula's text, with these in place of `a`, `b` and `c`.
std::string substituted(std::string_view text, c10::ArrayRef<std::string> operands) {
  const auto is_in_name = [&](size_t i) {
    return i < text.size() && (absl::ascii_isalnum(text[i]) || text[i] == '_');
  };
  std::string made;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_operand =
        text[i] >= 'a' && text[i] <= 'c' && !is_in_name(i - 1) && !is_in_name(i + 1);
    is_operand ? made += operands[text[i] - 'a'] : made += text[i];
  }
  return made;
}

// The arrays that are loaded or stored, and those of draws, whose places number their elements.
std::vector<const Layout*> arrays_in_memory(const Nest& nest,
                                            const std::vector<Variable>& variables) {
  std::vector<const Layout*> layouts;
  std::set<std::pair<int64_t, const Layout*>> known;
  for (const Task& task : nest) {
    for (size_t i = 0; i < task.arrays.size(); ++i) {
      const Array& array = task.arrays[i];
      const bool is_used = variables[array.buffer].home != Variable::Home::kRegister ||
                           (i == 0 && task.kind == Task::Kind::kDraw);
      if (is_used && known.emplace(array.buffer, array.layout).second)
        layouts.push_back(array.layout);
    }
  }
  return layouts;
}

class NestPrinter {
 public:
  NestPrinter(const Nest& nest, const std::vector<Variable>& variables, int64_t vector_bytes)
      : nest_(&nest),
        variables_(&variables),
        order_(nest, arrays_in_memory(nest, variables), vector_bytes),
        out_(order_.lanes, order_.mask_bytes, vector_bytes),
        first_reduced_(std::ranges::find(order_.axes, true, &LoopOrder::Axis::is_reduced) -
                       order_.axes.begin()),
        has_partials_(order_.chunks > 1 && first_reduced_ == 0) {
    int64_t terms = 1;
    for (size_t i = first_reduced_; i < order_.axes.size(); ++i) terms *= order_.trips(i);
    if (has_partials_) terms /= order_.chunks;
    for (const Task& task : nest) {
      if (task.kind != Task::Kind::kReduce) continue;
      const bool is_float_sum = task.row == Row::kSum && task.domain().dtype == at::kFloat;
      totals_.push_back(
          {&task, is_float_sum && terms > kMostFloatTerms ? at::kDouble : task.domain().dtype,
           is_float_sum ? at::kDouble : task.domain().dtype, out_.new_name()});
    }
  }

  std::string print() && {
    line("{");
    if (order_.chunks == 1) {
      print_loops();
    } else {
      print_in_chunks();
    }
    line("}");
    return std::move(out_.text);
  }

 private:
  // A reduction under way. Across chunks it goes by way of the array `partials`.
  struct Total {
    const Task* task;
    at::ScalarType dtype;
    at::ScalarType partial_dtype;
    std::string partials;
    Packet value;
  };

  template <class... Parts>
  void line(const Parts&... parts) {
    StrAppend(&out_.text, parts..., "\n");
  }

  void print_in_chunks() {
    for (const Total& total : totals_) {
      if (has_partials_)
        line(element_type(total.partial_dtype), " ", total.partials, "[", order_.chunks, "];");
    }
    line("if (in_chunks(runtime, ", order_.chunks, ", [&](I64 chunk) {");
    print_loops();
    line("return false;\n})) return true;");
    if (!has_partials_) return;
    declare_pointers();
    for (const Total& total : totals_) {
      const std::string first = total.partials + "[0]";
      line("for (I64 i = 1; i < ", order_.chunks, "; ++i) ", first, " = ",
           combined(total, first, total.partials + "[i]"), ";");
      line("*p", total.task->arrays[0].buffer, " = ", first, ";");
    }
  }

  void declare_pointers() {
    std::set<int64_t> declared;
    for (const Task& task : *nest_) {
      for (const Array& array : task.arrays) {
        const Variable& variable = (*variables_)[array.buffer];
        if (variable.home == Variable::Home::kRegister || !declared.insert(array.buffer).second)
          continue;
        const std::string type = element_type(variable.dtype);
        if (variable.home == Variable::Home::kLiteral) {
          const char* bits = variable.dtype == at::kBool    ? "U8"
                             : variable.dtype == at::kFloat ? "U32"
                                                            : "U64";
          line("const ", type, " p", array.buffer, "[] = {__builtin_bit_cast(", type, ", (", bits,
               ")", static_cast<uint64_t>(variable.number), "ull)};");
        } else {
          line(type, "* const p", array.buffer, " = ",
               variable.home == Variable::Home::kStack
                   ? StrCat("stack", array.buffer)
                   : StrCat("(", type, "*)arguments[", variable.number, "]"),
               ";");
        }
      }
    }
  }

  static bool is_uniform(const Array& array) {
    return std::ranges::count(array.layout->strides, 0) == std::ssize(array.layout->strides);
  }

  // A compiler cannot move a load out of a loop that stores, so these come first.
  void load_uniform_operands() {
    std::set<int64_t> made;
    for (const Task& task : *nest_) {
      for (size_t i = task.written; i < task.arrays.size(); ++i) {
        const Array& array = task.arrays[i];
        if (!is_uniform(array) || made.contains(array.buffer)) continue;
        if (i == 1 && task.kind == Task::Kind::kDraw) {
          keys_[&task] = out_.new_name();
          line("const U64 ", keys_[&task], " = *(", pointer(array), ");");
        } else if (i != 1 || task.kind != Task::Kind::kGather) {
          value_of(array);
        }
      }
      if (task.written > 0) made.insert(task.arrays[0].buffer);
    }
  }

  void print_loops() {
    declare_pointers();
    load_uniform_operands();
    const bool has_guard = std::ranges::count(*nest_, Task::Kind::kCheck, &Task::kind) > 0;
    if (has_guard) holds_ = out_.splat(out_.type_of(at::kBool), "-1").parts[0];
    for (size_t axis = 0; axis < order_.axes.size(); ++axis) {
      if (axis == first_reduced_) {
        for (Total& total : totals_)
          total.value = out_.splat(out_.type_of(total.dtype), start_of(total));
      }
      open_axis(axis);
    }
    for (size_t i = 0; i < nest_->size(); ++i) {
      if (std::ranges::count(order_.splits, i) > 0) split_before(i);
      print_task((*nest_)[i]);
    }
    if (!order_.splits.empty()) {
      line("}");
      out_.text.insert(tile_start_, tile_arrays_);
    }
    for (size_t axis = order_.axes.size(); axis-- > 0;) {
      line("}");
      if (axis == first_reduced_)
        std::ranges::for_each(totals_, [&](const Total& one) { finish(one); });
    }
    if (has_guard) line("if (any(!", holds_, ")) return true;");
  }

  void open_axis(size_t axis) {
    std::string first = "0";
    std::string end = StrCat(order_.trips(axis));
    if (axis == 0 && order_.chunks > 1) {
      first = StrCat("chunk * ", end, " / ", order_.chunks);
      end = StrCat("(chunk + 1) * ", end, " / ", order_.chunks);
    }
    if (order_.splits.empty() || axis + 1 < order_.axes.size()) return open_loop(axis, first, end);
    line("for (I64 tile = ", first, ", last = ", end, "; tile < last; tile += ", LoopOrder::kTile,
         ") {");
    tile_start_ = out_.text.size();
    outside_tile_ = values_;
    open_tile();
  }

  void open_tile() {
    const size_t axis = order_.axes.size() - 1;
    const bool is_full =
        order_.trips(axis) % (LoopOrder::kTile * (axis == 0 ? order_.chunks : 1)) == 0;
    const std::string end = StrCat("tile + ", LoopOrder::kTile);
    line("#pragma GCC ivdep\n#pragma GCC unroll 2");
    open_loop(axis, "tile", is_full ? end : StrCat("at_most(", end, ", last)"));
  }

  // Ends the loop over a tile and starts another. Values that later tasks need, and that are not
  // in memory, pass from one to the other in arrays.
  void split_before(size_t place) {
    const std::string element = StrCat("[t", order_.axes.size() - 1, " - tile]");
    for (const Task& task : c10::ArrayRef<Task>(*nest_).slice(place)) {
      for (const Array& operand : task.operands()) {
        const auto found = values_.find(key_of(operand));
        if (found == values_.end() || outside_tile_.contains(found->first) ||
            (*variables_)[operand.buffer].home != Variable::Home::kRegister)
          continue;
        Packet& kept = outside_tile_[found->first] = {found->second.type};
        for (const std::string& part : found->second.parts) {
          const std::string name = out_.new_name();
          StrAppend(&tile_arrays_, out_.part_type(kept.type), " ", name, "[", LoopOrder::kTile,
                    "];\n");
          line(kept.parts.emplace_back(name + element), " = ", part, ";");
        }
      }
    }
    line("}");
    values_ = outside_tile_;
    open_tile();
  }

  void open_loop(size_t axis, const std::string& first, const std::string& end) {
    const std::string trip = StrCat("t", axis);
    line("for (I64 ", trip, " = ", first, ", end = ", end, "; ", trip, " < end; ++", trip, ") {");
    std::string index = axis == order_.vector_axis ? StrCat(trip, " * ", order_.lanes) : trip;
    if (axis == order_.vector_axis && order_.overlaps())
      index = StrCat("at_most<I64>(", index, ", ", order_.axes[axis].size - order_.lanes, ")");
    line("const I64 i", axis, " = ", index, ";");
  }

  std::string index_in(const Array& array) const {
    std::string index = StrCat(array.offset);
    for (size_t axis = 0; axis < order_.axes.size(); ++axis) {
      const int64_t stride = array.layout->strides[order_.axes[axis].dim];
      if (stride != 0) StrAppend(&index, " + i", axis, " * ", stride);
    }
    return index;
  }
  std::string pointer(const Array& array) const {
    return StrCat("p", array.buffer, " + ", index_in(array));
  }
  int64_t lane_stride(const Array& array) const {
    return order_.axes.empty() ? 0 : array.layout->strides[order_.axes[order_.vector_axis].dim];
  }

  static std::tuple<int64_t, int64_t, const Layout*> key_of(const Array& array) {
    return {array.buffer, array.offset, array.layout};
  }

  Packet value_of(const Array& array) {
    const auto found = values_.find(key_of(array));
    if (found != values_.end()) return found->second;
    return values_[key_of(array)] =
               out_.load(array.layout->dtype, pointer(array), lane_stride(array));
  }

  void print_task(const Task& task) {
    if (task.kind == Task::Kind::kCheck)
      return line(holds_, " &= ", value_of(task.arrays[0]).parts[0], ";");
    if (task.kind == Task::Kind::kReduce)
      return accumulate(*std::ranges::find(totals_, &task, &Total::task));
    const Packet value = task.kind == Task::Kind::kMap      ? mapped(task)
                         : task.kind == Task::Kind::kGather ? gathered(task)
                         : task.arrays.size() > 2           ? counts(task)
                                                            : noise(task);
    const Array& result = task.arrays[0];
    values_[key_of(result)] = value;
    if ((*variables_)[result.buffer].home != Variable::Home::kRegister)
      out_.store(value, result.layout->dtype, pointer(result), lane_stride(result));
  }

  Packet mapped(const Task& task) {
    const Formula& formula = *task.formula;
    const at::ScalarType dtype = task.arrays.back().layout->dtype;
    if (formula.text.empty())
      return out_.cast(value_of(task.arrays[1]), dtype, task.domain().dtype);
    const LaneType type = out_.type_of(dtype);
    std::vector<Packet> operands;
    for (const Array& operand : task.operands()) {
      const bool is_condition = std::ssize(operands) == formula.condition;
      operands.push_back(
          out_.converted(value_of(operand), is_condition ? out_.mask_for(type) : type));
    }
    const bool is_by_lane = formula.cost == Formula::Cost::kByLane;
    const auto expression = [&](int64_t place) {
      std::vector<std::string> names;
      for (const Packet& one : operands)
        names.push_back(is_by_lane ? out_.lane(one, place) : one.parts[place]);
      return substituted(formula.text, names);
    };
    if (is_by_lane) return out_.by_lanes(type, expression);
    return out_.converted(
        out_.by_parts(formula.gives_bool ? out_.mask_for(type) : type, expression),
        out_.type_of(task.domain().dtype));
  }

  Packet gathered(const Task& task) {
    const Array& table = task.arrays[1];
    const Array& index = task.arrays[2];
    const auto made = values_.find(key_of(index));
    std::vector<std::string> elements;
    for (int64_t i = 0; i < order_.lanes; ++i) {
      const std::string place = out_.new_name();
      line("I64 ", place, " = ",
           made != values_.end() ? out_.lane(made->second, i)
                                 : StrCat("(", pointer(index), ")[", i * lane_stride(index), "]"),
           ";");
      const int64_t size = std::abs(task.extent);
      line("if (__builtin_expect((U64)", place, " >= ", size, ", 0) && (U64)(", place,
           " += ", task.extent < 0 ? size : 0, ") >= ", size, ") return true;");
      elements.push_back(StrCat(table.layout->dtype == at::kBool && order_.lanes > 1 ? "-" : "",
                                "(", pointer(table), ")[", i * lane_stride(table), " + ", place,
                                " * ", task.stride, "]"));
    }
    return out_.by_lanes(out_.type_of(table.layout->dtype), [&](int64_t i) { return elements[i]; });
  }

  Packet counts(const Task& task) {
    const Packet first = value_of(task.arrays[2]);
    const Packet last = value_of(task.arrays.back());
    return out_.by_lanes(first.type, [&](int64_t i) {
      return StrCat("runtime.", task.row == Row::kBinomial ? "binomial(" : "poisson(", keys_[&task],
                    ", ", index_in(task.arrays[0]), " + ", i * lane_stride(task.arrays[0]), ", ",
                    out_.lane(first, i), ", ", out_.lane(last, i), ")");
    });
  }

  Packet noise(const Task& task) {
    const Array& result = task.arrays[0];
    const Packet steps =
        out_.by_lanes({"U32", 4}, [&](int64_t i) { return StrCat(i * lane_stride(result)); });
    const LaneType type = out_.type_of(result.layout->dtype);
    std::vector<std::string> blocks;
    for (int attempt = 0; attempt < (task.row == Row::kNormal ? 2 : 1); ++attempt) {
      line("const auto ", blocks.emplace_back(out_.new_name()), " = threefry(", keys_[&task], ", ",
           steps.parts[0], " + (U32)(", index_in(result), "), ", attempt, ");");
    }
    return out_.by_parts(type, [&](int64_t part) {
      std::string call = StrCat(task.row == Row::kNormal ? "normal<" : "uniform<", type.name, ">(");
      for (const std::string& block : blocks) {
        StrAppend(
            &call,
            out_.part_count(type) == 1 ? block : StrCat("half_block<", part, ">(", block, ")"),
            &block == &blocks.back() ? ")" : ", ");
      }
      return call;
    });
  }

  static std::string start_of(const Total& total) {
    const Row row = total.task->row;
    if (row == Row::kSum) return "0";
    if (total.dtype == at::kBool) return row == Row::kMax ? "0" : "-1";
    if (total.dtype == at::kLong) return row == Row::kMax ? "-__INT64_MAX__ - 1" : "__INT64_MAX__";
    return row == Row::kMax ? "-kInfinity" : "kInfinity";
  }

  static std::string combined(const Total& total, const std::string& a, const std::string& b) {
    const Row row = total.task->row;
    const char* name = row == Row::kSum ? "add" : row == Row::kMax ? "maximum" : "minimum";
    return substituted(find_formula(name, 2, total.dtype)->text, {a, b});
  }

  bool reduces_lanes() const { return order_.axes[order_.vector_axis].is_reduced; }

  void accumulate(const Total& total) {
    const Array& source = total.task->arrays[1];
    Packet term = value_of(source);
    if (total.task->row == Row::kSum && reduces_lanes() && order_.overlaps()) {
      const LaneType mask = out_.mask_for(term.type);
      const Packet places = out_.by_lanes(mask, [](int64_t i) { return StrCat(i); });
      const std::string repeated = StrCat("(", mask.name, ")(t", order_.vector_axis, " * ",
                                          order_.lanes, " - i", order_.vector_axis, ")");
      term = out_.by_parts(term.type, [&](int64_t part) {
        return StrCat(places.parts[part], " >= ", repeated, " ? ", term.parts[part], " : ",
                      out_.part_type(term.type), "{}");
      });
    }
    term = out_.cast(term, source.layout->dtype, total.dtype);
    for (size_t part = 0; part < term.parts.size(); ++part)
      line(total.value.parts[part], " = ",
           combined(total, total.value.parts[part], term.parts[part]), ";");
  }

  void finish(const Total& total) {
    const Array& result = total.task->arrays[0];
    if (!reduces_lanes()) {
      return out_.store(out_.cast(total.value, total.dtype, result.layout->dtype),
                        result.layout->dtype, pointer(result), lane_stride(result));
    }
    const auto& parts = total.value.parts;
    line(has_partials_ ? total.partials + "[chunk]" : StrCat("*(", pointer(result), ")"),
         " = fold(", parts.size() == 1 ? parts[0] : combined(total, parts[0], parts[1]),
         ", [](auto a, auto b) { return ", combined(total, "a", "b"), "; });");
  }

  const Nest* nest_;
  const std::vector<Variable>* variables_;
  LoopOrder order_;
  LanePrinter out_;
  size_t first_reduced_;
  bool has_partials_;
  std::vector<Total> totals_;
  absl::flat_hash_map<std::tuple<int64_t, int64_t, const Layout*>, Packet> values_;
  // The values that outlast a loop over a tile; the arrays that hold some of them, and where in the
  // text those are to be declared.
  decltype(values_) outside_tile_;
  std::string tile_arrays_;
  size_t tile_start_ = 0;
  absl::flat_hash_map<const Task*, std::string> keys_;
  // The mask of the lanes in which all guards have held.
  std::string holds_;
};

}  // namespace

std::string nest_text(const Nest& nest, const std::vector<Variable>& variables,
                      int64_t vector_bytes) {
  return NestPrinter(nest, variables, vector_bytes).print();
}

}  // namespace aleator::internal
