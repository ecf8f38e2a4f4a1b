// What the simulated driver tells the simulated CUPTI. Test programs use it too, to make any call
// and any work that a real driver could.
#pragma once

#include <cupti.h>

#include <array>
#include <cstdint>

namespace sim {

inline constexpr const char* kDeviceName = "Simulated GPU";
inline constexpr uint32_t kSmCount = 132;
inline constexpr uint64_t kMemoryBytes = uint64_t{80} << 30;
inline constexpr uint32_t kDefaultStream = 7;

// The kind of CUpti_ActivityHostLaunch, which is newer than the headers.
inline constexpr auto kHostLaunch = static_cast<CUpti_ActivityKind>(58);

// A GPU's clock is never set. This one starts as the wall clock, onto which CUPTI puts its times.
int64_t NowNs();
int64_t OnWallClock(int64_t time_ns);

struct Operation {
  CUpti_ActivityKind kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  uint32_t device = 0;
  uint32_t stream = kDefaultStream;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t done_ns = 0;  // When its record is complete. Normally `end_ns`.
  uint64_t graph_node = 0;

  const char* name = nullptr;  // It must stay valid until the record is delivered.
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_bytes = 0;
  uint16_t registers = 32;
  uint32_t local_bytes = 0;
  std::array<uint32_t, 3> cluster = {};
  bool is_dependent = false;  // It may start while the kernel before it runs.
  // It repeats the body of a loop whose graph was instantiated while kernels were not traced.
  bool repeats_untraced_loop = false;
  bool has_no_correlation = false;  // As in the body of a conditional node.

  uint32_t detail = 0;  // The kind of overhead, or of unified memory counter.
  uint32_t cause = 0;   // Of a migration.

  uint64_t bytes = 0;
  uint64_t copies = 1;
  uint8_t copy_kind = 0;
  uint8_t source = 0;
  uint8_t destination = 0;

  bool is_release = false;
  uint64_t address = 0;
  uint64_t pool_reserved_bytes = 0;  // Zero outside a pool.
  uint64_t pool_used_bytes = 0;

  CUpti_ActivitySynchronizationType sync_type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_UNKNOWN;
  bool is_unready_query = false;
  uint32_t event = UINT32_MAX;
};

struct Correlation {
  uint32_t runtime = 0;  // 0 outside a runtime call.
  uint32_t innermost = 0;
};

class Tool {
 public:
  virtual ~Tool() = default;
  virtual void OnDriverReady() = 0;
  virtual void OnApi(CUpti_CallbackDomain domain, uint32_t id, CUpti_CallbackData& data) = 0;
  virtual void OnOperation(const Operation& operation, Correlation correlation) = 0;
  virtual void OnResource(CUpti_CallbackIdResource id, void* descriptor) = 0;
  virtual void OnFatalError() = 0;
  virtual bool TracesKernels() = 0;
};

void AttachTool(Tool* tool);
Tool* AttachedTool();

// That of the call that this thread is in.
Correlation CurrentCorrelation();
CUcontext TheContext();

// Exists while the thread is inside a client's callback.
class InCallback {
 public:
  InCallback();
  ~InCallback();
  InCallback(const InCallback&) = delete;
  InCallback& operator=(const InCallback&) = delete;

  static bool OnThisThread();
  static bool OnAnyThread();  // Only with the option lock_in_callbacks.

 private:
  int64_t start_ns_ = 0;
};

// Raises a call's ENTER callback now, and its EXIT callback when destroyed.
class ApiCall {
 public:
  // `symbol` is for kernel launches. Other calls get a pointer that faults.
  ApiCall(CUpti_CallbackDomain domain, uint32_t id, const char* symbol = nullptr,
          const void* parameters = nullptr);
  ~ApiCall();
  ApiCall(const ApiCall&) = delete;
  ApiCall& operator=(const ApiCall&) = delete;

  template <typename Result>
  Result Return(Result result) {
    result_ = static_cast<int>(result);
    return result;
  }

 private:
  CUpti_CallbackDomain domain_;
  uint32_t id_;
  Correlation outer_;
  int result_ = 0;
  uint64_t tool_data_ = 0;
  CUpti_CallbackData data_{};
};

// Writes a record for work with the given times, under the call that this thread is in. Outside
// any call, it gets an id that no callback has.
void Trace(const Operation& operation);

}  // namespace sim
