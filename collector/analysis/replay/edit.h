// What the functions that apply remedies share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "collector/analysis/replay/remedies.h"

namespace brick::replay {

class Edit {
 public:
  Edit(const Change& own_change, Estimate estimate, Graph& own_graph);

  double Pick(double worst, double likely, double best) const {
    return estimate_ == Estimate::kWorst ? worst : estimate_ == Estimate::kLikely ? likely : best;
  }
  Estimate estimate() const { return estimate_; }
  bool Has(uint32_t rank) const { return ranks_[rank]; }
  bool has_changed() const { return has_changed_; }
  void NoteChange() { has_changed_ = true; }

  // These two visit only the ranks that are changed. The first gives a task's id.
  template <typename Visitor>
  void ForEachHostTask(Visitor visit) {
    for (uint32_t id = 0; id < graph.tasks.size(); ++id) {
      if (graph.tasks[id].is_on_host() && Has(graph.tasks[id].rank)) visit(id, graph.tasks[id]);
    }
  }
  template <typename Visitor>
  void ForEachWork(Visitor visit) {
    for (const GpuWork& work : graph.work) {
      if (Has(TaskOf(work).rank)) visit(work);
    }
  }
  Task& TaskOf(const GpuWork& work) { return graph.tasks[work.task]; }
  int64_t RecordedNs(const GpuWork& work) { return TaskOf(work).end_ns - TaskOf(work).start_ns; }
  bool Blocks(const GpuWork& work) const {
    return work.returns != kNone && graph.tasks[work.returns].blocks;
  }

  void Scale(Task& task, double factor) {
    task.ns = Times(task.ns, factor);
    NoteChange();
  }
  // A blocking copy's call shrinks with it.
  void Scale(const GpuWork& work, double factor);
  // Lets a blocking copy's call return at once.
  void Unblock(const GpuWork& work);
  // The work is no longer launched, so its call and the host code that leads to it go too. Of its
  // own time, the share `kept` moves into a neighbour.
  void Remove(const GpuWork& work, double kept = 0);
  // The last blocking call of each rank, by rank. A step needs one, for its result.
  std::vector<uint32_t> LastSyncs();
  void Finish();

  const Change& change;
  Graph& graph;

 private:
  const Estimate estimate_;
  std::vector<bool> ranks_;
  std::vector<bool> is_removed_;  // By work.
  bool has_changed_ = false;
};

// In host_remedies.cc.
void ScaleHost(Edit& edit);
void CaptureGraphs(Edit& edit);
void PrepareAhead(Edit& edit);
void RemoveStalls(Edit& edit);
void RemoveStartUp(Edit& edit);
void PrefetchInput(Edit& edit);
void RemoveSyncs(Edit& edit);
void RemoveAllocations(Edit& edit);

// In kernel_remedies.cc.
void ScaleKernels(Edit& edit);
void ScaleBricks(Edit& edit);
void ScaleCategory(Edit& edit);
void ScaleKind(Edit& edit);
void ScaleListedKernels(Edit& edit);
void FuseChains(Edit& edit);
void FuseNorms(Edit& edit);
void FuseAttention(Edit& edit);
void RemoveConversions(Edit& edit);
void UseTensorCores(Edit& edit);
void AlignMatrices(Edit& edit);
void FillDevice(Edit& edit);
void FillWarps(Edit& edit);

// In traffic_remedies.cc.
void PinCopies(Edit& edit);
void OverlapCopies(Edit& edit);
void HalveCopies(Edit& edit);
void KeepOnDevice(Edit& edit);
void RemoveDeviceCopies(Edit& edit);
void PrefetchPages(Edit& edit);
void OverlapCollectives(Edit& edit);
void ArriveOnTime(Edit& edit);
void BalanceRanks(Edit& edit);

// Whether a brick, or one around it, has the text in its name, in any case. By brick.
std::vector<bool> BricksWith(const BrickTree& bricks, const std::string& text);

}  // namespace brick::replay
