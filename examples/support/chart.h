// Line charts for the examples.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace examples {

struct Series {
  std::string label;
  std::vector<std::pair<double, double>> points;
};

enum class Scale : uint8_t { kLinear, kLogarithmic };

// As SVG. The labels are not escaped. A logarithmic axis has an extra mark at the bottom, for 0.
std::string line_chart(const std::string& x_label, const std::string& y_label,
                       std::vector<Series> all, Scale scale = Scale::kLinear);

// Whole or not at all.
void replace_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace examples
