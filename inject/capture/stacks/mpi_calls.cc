#include "inject/capture/stacks/mpi_calls.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "inject/capture/cupti/symbol_redirect.h"
#include "inject/capture/session/thread_recorder.h"
#include "inject/capture/stacks/objects.h"

namespace brick::capture {
namespace {

// MPI_Wait and the like are aliases of these, or wrappers that a tool has put around them.
constexpr std::array kBlockingCalls = {
    "PMPI_Wait",       "PMPI_Waitall",  "PMPI_Waitany",   "PMPI_Waitsome",       "PMPI_Probe",
    "PMPI_Mprobe",     "PMPI_Send",     "PMPI_Ssend",     "PMPI_Recv",           "PMPI_Mrecv",
    "PMPI_Sendrecv",   "PMPI_Barrier",  "PMPI_Bcast",     "PMPI_Reduce",         "PMPI_Allreduce",
    "PMPI_Gather",     "PMPI_Gatherv",  "PMPI_Scatter",   "PMPI_Scatterv",       "PMPI_Allgather",
    "PMPI_Allgatherv", "PMPI_Alltoall", "PMPI_Alltoallv", "PMPI_Reduce_scatter", "PMPI_Win_fence"};

// In every MPI these take at most twelve integers and pointers, and return an int. So one signature
// passes on the arguments of all.
using Word = uintptr_t;
using MpiCall = int(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

constinit std::array<std::atomic<MpiCall*>, kBlockingCalls.size()> originals{};

template <size_t kIndex, typename... Words>
int CallMpi(Words... words) {
  ThreadRecorder::IfRecording([](ThreadRecorder& thread) { thread.EnterMpi(kIndex); });
  const int result = originals[kIndex].load()(words...);
  ThreadRecorder::IfRecording([](ThreadRecorder& thread) { thread.LeaveMpi(); });
  return result;
}

template <size_t kIndex>
Redirect RedirectOf(void* library) {
  void* original = dlsym(library, kBlockingCalls[kIndex]);
  originals[kIndex] = reinterpret_cast<MpiCall*>(original);
  MpiCall* const replacement = CallMpi<kIndex>;
  return {original, reinterpret_cast<void*>(replacement)};
}

}  // namespace

void WatchMpiCalls() {
  static constinit std::atomic<bool> are_watched = false;
  void* library = are_watched ? nullptr : OpenLoaded("PMPI_Barrier", "libmpi");
  if (library != nullptr && !are_watched.exchange(true)) {
    [&]<size_t... kIndexes>(std::index_sequence<kIndexes...>) {
      RedirectSymbols(std::array{RedirectOf<kIndexes>(library)...});
    }
    (std::make_index_sequence<kBlockingCalls.size()>());
  }
  dlerror();  // The host must not find our error there.
}

}  // namespace brick::capture
