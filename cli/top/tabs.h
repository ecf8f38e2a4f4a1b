// The tabs. Each makes a sheet of a view, whose rows point into that view.
#pragma once

#include <array>
#include <string>

#include "cli/top/sheet.h"
#include "live.pb.h"

namespace brick::cli::top {

Sheet KernelsSheet(const v1::View& view);
Sheet BricksSheet(const v1::View& view);
Sheet CategoriesSheet(const v1::View& view);
Sheet IntensitySheet(const v1::View& view);
Sheet IdleSheet(const v1::View& view);
Sheet MemorySheet(const v1::View& view);
Sheet ProcessesSheet(const v1::View& view);
Sheet FindingsSheet(const v1::View& view);

struct Tab {
  const char* title;  // In lower case, it is the name for --tab.
  Sheet (*sheet)(const v1::View& view);
  const char* nothing;  // Said when it has no rows.
  // Its rows are sentences, so their details are always shown.
  bool is_prose = false;
};

inline constexpr auto kTabs = std::to_array<Tab>({
    {"Kernels", KernelsSheet, "No kernel ran"},
    {"Bricks", BricksSheet, "No NVTX range was open"},
    {"Categories", CategoriesSheet, "No GPU work ran"},
    {"Idle", IdleSheet, "No GPU waited for work"},
    {"Memory", MemorySheet, "Nothing was copied or allocated"},
    {"Intensity", IntensitySheet, "No kernel ran"},
    {"Processes", ProcessesSheet, "No process ran"},
    {"Findings", FindingsSheet, "Nothing was found", true},
});

// The lists to pick from. A row's key is the stream in decimal or the device's key, or empty for
// all.
Sheet ProcessChoices(const v1::View& view);
Sheet DeviceChoices(const v1::View& view);

// The program's name, without its folder and its arguments.
std::string ProgramOf(const v1::View::Process& process);

// Null if it did nothing in the window, or was not chosen.
const v1::Report::Device* BudgetOf(const v1::View& view, const v1::View::Device& device);

}  // namespace brick::cli::top
