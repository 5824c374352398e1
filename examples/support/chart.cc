#include "examples/support/chart.h"

#include <absl/strings/str_format.h>
#include <c10/util/Exception.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace examples {
namespace {

// Maps values to pixels, and marks round ones.
struct Axis {
  Axis(const std::vector<double>& values, double first_pixel, double last_pixel)
      : first(first_pixel), last(last_pixel) {
    const auto [least, most] = std::ranges::minmax(values);
    const double span = std::max(most - least, 5.0);
    step = std::pow(10, std::floor(std::log10(span / 5)));
    step *= span / step > 20 ? 5 : span / step > 10 ? 2 : 1;
    low = std::floor(least / step) * step;
    marks = std::max(1, static_cast<int>(std::ceil((most - low) / step)));
  }
  double mark(int i) const { return low + i * step; }
  double pixel(double value) const {
    return first + (value - low) / (marks * step) * (last - first);
  }

  double first, last, step, low;
  int marks;
};

}  // namespace

std::string line_chart(const std::string& x_label, const std::string& y_label,
                       std::vector<Series> all, Scale scale) {
  const bool logarithmic = scale == Scale::kLogarithmic;
  std::vector<double> xs = {0};
  std::vector<double> ys;
  for (Series& series : all) {
    for (auto& [x, y] : series.points) {
      if (logarithmic) y = std::log10(y);
      xs.push_back(x);
      if (std::isfinite(y)) ys.push_back(y);
    }
  }
  if (logarithmic) ys.push_back(std::floor(std::ranges::min(ys)) - 1);
  const Axis across(xs, 70, 620);
  const Axis up(ys, 350, 40);

  std::string svg =
      absl::StrFormat(R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="640" height="400"
 font-family="sans-serif" font-size="13" text-anchor="middle">
<rect width="640" height="400" fill="white"/>
<text x="345" y="392">%s</text>
<text transform="translate(13 195) rotate(-90)">%s</text>
)svg",
                      x_label, y_label);
  for (int i = 0; i <= across.marks; ++i) {
    absl::StrAppendFormat(&svg, "<text x='%.1f' y='370'>%g</text>\n", across.pixel(across.mark(i)),
                          across.mark(i));
  }
  for (int i = 0; i <= up.marks; ++i) {
    const double shown = !logarithmic ? up.mark(i) : i == 0 ? 0 : std::pow(10, up.mark(i));
    absl::StrAppendFormat(&svg,
                          "<path d='M70 %1$.1f H620' stroke='#ddd'/>"
                          "<text x='64' y='%1$.1f' dy='4' text-anchor='end'>%2$g</text>\n",
                          up.pixel(up.mark(i)), shown);
  }
  constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000"};
  for (size_t i = 0; i < all.size(); ++i) {
    const char* colour = kColours.at(i);
    std::string points;
    for (const auto& [x, y] : all[i].points) {
      const double height = up.pixel(std::max(y, up.low));
      absl::StrAppendFormat(&points, "%.1f,%.1f ", across.pixel(x), height);
      absl::StrAppendFormat(&svg, "<circle cx='%.1f' cy='%.1f' r='2' fill='%s'/>\n",
                            across.pixel(x), height, colour);
    }
    absl::StrAppendFormat(&svg,
                          "<polyline points='%1$s' fill='none' stroke='%2$s' stroke-width='2'/>\n"
                          "<text x='%3$d' y='24' fill='%2$s'>%4$s</text>\n",
                          points, colour, 20 + 600 * (2 * i + 1) / (2 * all.size()), all[i].label);
  }
  return svg + "</svg>\n";
}

void replace_file(const std::filesystem::path& path, std::string_view contents) {
  const std::filesystem::path draft = path.string() + ".part";
  std::ofstream out(draft, std::ios::binary);
  out << contents;
  out.close();
  std::error_code error(out ? 0 : errno, std::generic_category());
  if (out) std::filesystem::rename(draft, path, error);
  if (out && !error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  TORCH_CHECK(false, "cannot write ", path, ": ", error.message());
}

}  // namespace examples
