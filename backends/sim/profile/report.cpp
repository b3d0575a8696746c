// The HTML report. Every bar is a link to the user's line, and has that line's colour.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include <fmt/ranges.h>

#include "backends/sim/embedded.hpp"
#include "backends/sim/profile/formats.hpp"
#include "jit/support.hpp"

namespace pto::jit::sim {
namespace {

using pto::sim::Profile;
using pto::sim::SourceLine;

constexpr double kWidth = 1120;
constexpr double kMargin = 84;
constexpr double kPlotWidth = kWidth - kMargin;
constexpr double kLaneHeight = 24;
constexpr double kAxisHeight = 18;
constexpr double kLetterWidth = 6.2;
/// A browser stays quick, and more would be thinner than a pixel.
constexpr std::size_t kMostEvents = 4000;

/// Names come from the user, and must stay text.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const char character : text) {
    const bool is_markup = std::string_view{"&<>\"'"}.find(character) != std::string_view::npos;
    safe += is_markup ? fmt::format("&#{};", int{character}) : std::string{character};
  }
  return safe;
}

std::string short_name(const SourceLine& source) {
  return fmt::format("{}:{}", std::filesystem::path{source.file}.filename().string(), source.line);
}

/// Empty if the file is not on this machine.
std::string text_of(const SourceLine& source) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(source.file, ignored)) return {};
  std::ifstream file{source.file};
  std::string line;
  for (std::uint32_t number = 0; number < source.line; ++number)
    if (!std::getline(file, line)) return {};
  return line;
}

std::string_view basis_of(const pto::sim::Constant& constant) {
  if (constant.published) return "published";
  return constant.fitted ? "fitted" : "assumed";
}

struct Box {
  double x, y, width, height;
};

class Report {
 public:
  explicit Report(const Profile& profile) : profile_(profile) {}

  std::string write() {
    const std::string title =
        escaped(fmt::format("{} on {}", fmt::join(profile_.kernels, ", "), profile_.machine));
    add("<!DOCTYPE html>\n<html lang=en><meta charset=utf-8><title>{}</title>\n<style>{}</style>\n",
        title, kReportStyle);
    add("<h1>{}</h1>\n<p><b>{:.0f} cycles, {:.2f} &micro;s.</b> {}</p>\n", title, profile_.cycles,
        profile_.seconds * 1e6, escaped(profile_.bottleneck));
    add("<p class=note>An estimate, of which {:.0f} cycles are the launch. Model: {}.</p>\n",
        profile_.launch_cycles, escaped(profile_.timing_model));
    add_totals();
    add_timeline();
    add_memory_map();
    add_source();
    add_constants();
    return html_ + "</html>\n";
  }

 private:
  template <class... Values>
  void add(fmt::format_string<Values...> markup, Values&&... values) {
    html_ += fmt::format(markup, std::forward<Values>(values)...);
  }

  /// Successive lines are a golden angle apart in hue.
  static std::string colour(std::size_t line) {
    return fmt::format("--colour:hsl({} 62% 74%)", (210 + (line * 137)) % 360);
  }

  void add_bar(const Box& box, const std::string& name, const std::string& details,
               const SourceLine& source) {
    const std::size_t line =
        lines_.try_emplace({source.file, source.line}, lines_.size()).first->second;
    add(R"svg(<a href="#line{}" style="{}"><title>{}</title>)svg", line, colour(line),
        escaped(fmt::format("{}, {}, {}", name, details, short_name(source))));
    add(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"/>)", kMargin + box.x, box.y,
        std::max(box.width, 1.0), std::max(box.height, 1.0));
    if (box.height >= 11 && box.width > 4 + (kLetterWidth * static_cast<double>(name.size())))
      add_text(kMargin + box.x + 3, box.y + (box.height / 2) + 4, name);
    add("</a>\n");
  }

  void add_text(double x, double y, std::string_view text, std::string_view anchor = "start") {
    add(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, escaped(text));
  }

  void add_lane(std::string_view name, double y, double height) {
    add(R"(<rect class="lane" x="{}" y="{}" width="{}" height="{}"/>)", kMargin, y, kPlotWidth,
        height);
    add_text(0, y + 15, name);
  }

  void close_chart(double y, double end, std::string_view unit) {
    constexpr int kTicks = 5;
    add_text(0, y + 12, unit);
    for (int tick = 0; tick <= kTicks; ++tick)
      add_text(kMargin + (kPlotWidth * tick / kTicks), y + 12,
               fmt::format("{:.0f}", end * tick / kTicks), tick == kTicks ? "end" : "start");
    add("</svg>\n");
  }

  void add_totals() {
    add("<div class=tables>\n<table><tr><th>Pipe<th colspan=2>Busy");
    for (const pto::sim::PipeUse& pipe : profile_.pipes)
      add("<tr><td>{}<td><meter value={:.3f}></meter><td class=number>{:.1f}%", pipe.name,
          pipe.busy_share, 100 * pipe.busy_share);
    add("<tr><td>Shared DDR<td><meter value={:.3f}></meter><td class=number>{:.1f}%",
        profile_.ddr_share, 100 * profile_.ddr_share);
    add("</table>\n<table><tr><th>Path<th class=number>Bytes moved");
    for (const pto::sim::Traffic& path : profile_.traffic)
      add("<tr><td>{} &rarr; {}<td class=number>{}", path.from, path.to, path.bytes);
    add("<tr><td>Not served by L2<td class=number>{}", profile_.ddr_bytes);
    add("</table>\n<table><tr><th>Buffer<th colspan=2>Peak bytes");
    for (const pto::sim::BufferUse& buffer : profile_.buffers)
      add("<tr><td>{0}<td><meter value={1} max={2}></meter><td class=number>{1} of {2}",
          name_of(buffer.space), buffer.peak_bytes, buffer.capacity);
    add("</table>\n</div>\n");
  }

  void add_timeline() {
    std::vector<const pto::sim::Event*> events;
    for (const pto::sim::Event& event : profile_.timeline)
      if (event.core == 0) events.push_back(&event);
    const std::size_t total = events.size();
    events.resize(std::min(total, kMostEvents));
    // The launch would leave most of a short kernel's chart empty.
    const double begin = events.empty() ? 0 : events.front()->start;
    double end = 1;
    for (const auto* event : events) end = std::max(end, event->start + event->cycles - begin);

    add("<h2>Pipe timeline</h2><p class=note>Core 0{}, from its first instruction. The trace has "
        "every core.</p>\n",
        total > kMostEvents ? fmt::format(", the first {} of {} instructions", kMostEvents, total)
                            : "");
    add(R"(<svg viewBox="0 0 {} {}">)", kWidth,
        (kLaneHeight * static_cast<double>(profile_.pipes.size())) + kAxisHeight);
    double y = 0;
    for (const pto::sim::PipeUse& pipe : profile_.pipes) {
      add_lane(pipe.name, y, kLaneHeight - 3);
      for (const auto* event : events)
        if (event->pipe == pipe.name)
          add_bar({kPlotWidth * (event->start - begin) / end, y, kPlotWidth * event->cycles / end,
                   kLaneHeight - 3},
                  event->name,
                  fmt::format("{:.0f} cycles from {:.0f}", event->cycles, event->start - begin),
                  event->source);
      y += kLaneHeight;
    }
    close_chart(y, end, "cycles");
  }

  void add_memory_map() {
    double end = 1;
    for (const pto::sim::Allocation& tile : profile_.memory_map)
      end = std::max(end, tile.last + 1.0);
    const double height = profile_.buffers.size() > 2 ? 64 : 200;
    add("<h2>Memory map</h2><p class=note>Address, downwards from 0 to each buffer's peak, against "
        "lifetime in the instruction listing.</p>\n");
    add(R"(<svg viewBox="0 0 {} {}">)", kWidth,
        ((height + 4) * static_cast<double>(profile_.buffers.size())) + kAxisHeight);
    double y = 0;
    for (const pto::sim::BufferUse& buffer : profile_.buffers) {
      add_lane(name_of(buffer.space), y, height);
      add_text(kMargin - 4, y + height - 2, fmt::format("{} B", buffer.peak_bytes), "end");
      const double scale = height / static_cast<double>(buffer.peak_bytes);
      for (const pto::sim::Allocation& tile : profile_.memory_map)
        if (tile.space == buffer.space)
          add_bar({kPlotWidth * tile.first / end, y + (scale * static_cast<double>(tile.address)),
                   kPlotWidth * (tile.last + 1 - tile.first) / end,
                   scale * static_cast<double>(tile.bytes)},
                  tile.name, fmt::format("{} bytes at {:#x}", tile.bytes, tile.address),
                  tile.source);
      y += height + 4;
    }
    close_chart(y, end, "instruction");
  }

  void add_source() {
    add("<h2>Source</h2>\n<table class=source>\n");
    for (const auto& [place, line] : lines_) {
      const SourceLine source{place.first, place.second};
      add(R"(<tr id="line{}" style="{}"><td title="{}">{}<td>{})", line, colour(line),
          escaped(source.file), escaped(short_name(source)), escaped(text_of(source)) + "\n");
    }
    add("</table>\n");
  }

  void add_constants() {
    add("<details><summary>The machine's constants</summary>\n"
        "<table><tr><th>Name<th>Basis<th>Value\n");
    for (const pto::sim::Constant& constant : profile_.constants)
      add("<tr><td>{}<td>{}<td>{}\n", escaped(constant.name), basis_of(constant),
          escaped(constant.value));
    add("</table></details>\n");
  }

  const Profile& profile_;
  std::map<std::pair<std::string, std::uint32_t>, std::size_t> lines_;
  std::string html_;
};

}  // namespace

std::string report_html(const Profile& profile) { return Report{profile}.write(); }

}  // namespace pto::jit::sim
