#include "collector/analysis/join/columns.h"

namespace brick {

[[gnu::noinline]] void Columns::Add(OtherRow row) {
  table_ = Table::kOthers;
  others_.push_back(std::move(row));
}

void Columns::Clear() {
  host_.clear();
  work_.clear();
  others_.clear();
  range_names_.clear();
  rounds_.clear();
  table_ = Table::kHost;
  sites.clear();
}

[[gnu::noinline]] void Columns::StartRound(Table table) {
  rounds_.push_back(sizes());
  table_ = table;
}

}  // namespace brick
