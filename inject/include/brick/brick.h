/* Annotations for brick: bricks, declared work, markers, spans, counters and tensors.
 *
 * This file is all there is: C99 or C++11, with nothing to link and no need of CUDA. It is an NVTX
 * client, so Nsight Systems shows the same ranges. With no profiler, a call is a load and a branch.
 * Define BRICK_DISABLE to compile every call to nothing. Before glibc 2.34, link with -ldl.
 *
 * Every function is for host code, and any thread may call it. Strings are copied.
 * docs/annotations.md describes what is sent, for clients in other languages.
 */
#ifndef BRICK_BRICK_H
#define BRICK_BRICK_H

/* NOLINTBEGIN: this is C. */
#include <stddef.h>
#include <stdint.h>

#ifndef BRICK_DISABLE
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#endif

#ifdef __cplusplus
#define BRICK_DETAIL_CAST(type, value) static_cast<type>(value)
#define BRICK_DETAIL_BITS(type, value) reinterpret_cast<type>(value)
#define BRICK_DETAIL_NULL nullptr
extern "C" {
#else
#define BRICK_DETAIL_CAST(type, value) ((type)(value))
#define BRICK_DETAIL_BITS(type, value) ((type)(value))
#define BRICK_DETAIL_NULL NULL
#endif
#define BRICK_API static inline __attribute__((unused))

/* The standard bricks. Each belongs to a category. */
typedef enum brick_id {
  BRICK_RMS_NORM,
  BRICK_LAYER_NORM,
  BRICK_QKV_PROJECTION,
  BRICK_ROPE,
  BRICK_ATTENTION_SCORE,
  BRICK_ATTENTION_SOFTMAX,
  BRICK_ATTENTION_OUTPUT,
  BRICK_OUTPUT_PROJECTION,
  BRICK_GATE_PROJECTION,
  BRICK_UP_PROJECTION,
  BRICK_ACTIVATION,
  BRICK_DOWN_PROJECTION,
  BRICK_SWIGLU,
  BRICK_EMBEDDING,
  BRICK_LM_HEAD,
  BRICK_SAMPLING,
  BRICK_TOP_K,
  BRICK_TOP_P,
  BRICK_KV_CACHE,
  BRICK_SPMV,
  BRICK_SPMM,
  BRICK_FFT,
  BRICK_LU,
  BRICK_QR,
  BRICK_SVD,
  BRICK_ID_COUNT
} brick_id;

typedef enum brick_dtype {
  BRICK_F32,
  BRICK_F16,
  BRICK_BF16,
  BRICK_F64,
  BRICK_I32,
  BRICK_I8
} brick_dtype;

/* A tile's bytes are those of global memory, of what thread blocks fetch, or of registers. */
typedef enum brick_level { BRICK_MACRO, BRICK_MIDI, BRICK_MICRO } brick_level;

/* Of one call. Leave 0 in what you do not know, but 0 FLOPs beside some bytes means none. `dtype`
 * is that of the arithmetic, and chooses the roof. */
typedef struct brick_work {
  uint64_t elements;
  uint64_t flops;
  uint64_t bytes;
  brick_dtype dtype;
} brick_work;

#define BRICK_MAX_RANK 8

/* Dense memory. Make one with brick_host_tensor or brick_device_tensor. */
typedef struct brick_tensor {
  const char* name;
  const void* data;
  brick_dtype dtype;
  int on_device;
  void* stream;
  size_t rank;
  const size_t* shape;
} brick_tensor;

typedef struct brick_span {
  uint64_t id;
} brick_span;

/* Bricks nest on a thread. brick_end closes the innermost, however it was begun. */
BRICK_API const char* brick_name(brick_id id);
BRICK_API void brick_begin(const char* name);
BRICK_API void brick_begin_id(brick_id id);
BRICK_API void brick_begin_layer(uint64_t index);
BRICK_API void brick_begin_work(const char* name, brick_work work);
BRICK_API void brick_begin_tile(const char* name, brick_level level, brick_work work);
BRICK_API void brick_end(void);

/* Any `text` may be null. A span may overlap others, and be changed and ended by any thread. */
BRICK_API void brick_mark(const char* name, const char* text);
BRICK_API brick_span brick_span_begin(const char* name, const char* text);
BRICK_API void brick_span_text(brick_span span, const char* text);
BRICK_API void brick_span_end(brick_span span);

/* This thread's token index. Its later tensors and texts carry it. */
BRICK_API void brick_set_position(uint64_t position);
BRICK_API void brick_count(const char* counter, int64_t amount);

/* For the whole process, as cudaProfilerStop and cudaProfilerStart are. */
BRICK_API void brick_pause(void);
BRICK_API void brick_resume(void);

/* A tensor is read before the call returns. For one on a device, that waits for the work already
 * in `stream`, a cudaStream_t. While that stream is being captured it is skipped, with a note. */
BRICK_API brick_tensor brick_host_tensor(const char* name, const void* data, brick_dtype dtype,
                                         size_t rank, const size_t* shape);
BRICK_API brick_tensor brick_device_tensor(const char* name, const void* data, brick_dtype dtype,
                                           size_t rank, const size_t* shape, void* stream);
BRICK_API void brick_log(brick_tensor tensor);
BRICK_API void brick_log_f32(const char* name, const float* data, size_t count);
BRICK_API void brick_log_device(const char* name, const void* data, brick_dtype dtype, size_t count,
                                void* stream);
BRICK_API void brick_mark_tensor(const char* name, const char* text, brick_tensor tensor);
BRICK_API void brick_span_tensor(brick_span span, brick_tensor tensor);

/* Whether an NVTX tool is attached: a guard for texts that are costly to make. */
BRICK_API int brick_enabled(void);

/* ---- The rest is the implementation, and then the C++ wrappers. ---- */

typedef void (*brick_detail_function)(void);

/* NVTX's numbers for its modules and their functions. */
enum {
  BRICK_DETAIL_CORE = 1,
  BRICK_DETAIL_MARK = 2,
  BRICK_DETAIL_START = 5,
  BRICK_DETAIL_END = 7,
  BRICK_DETAIL_PUSH = 9,
  BRICK_DETAIL_POP = 11,
  BRICK_DETAIL_DOMAINS = 5,
  BRICK_DETAIL_DOMAIN_MARK = 1,
  BRICK_DETAIL_DOMAIN_CREATE = 12,
  BRICK_DETAIL_MODULES = 7,
  BRICK_DETAIL_SLOTS = 16,
  BRICK_DETAIL_NO_PAYLOAD = 0,
  BRICK_DETAIL_UNSIGNED = 1,
  BRICK_DETAIL_SIGNED = 2
};

/* The layout of nvtxEventAttributes_t. */
typedef struct brick_detail_event {
  uint16_t version;
  uint16_t size;
  uint32_t category;
  int32_t color_type;
  uint32_t color;
  int32_t payload_type;
  int32_t reserved;
  uint64_t payload;
  int32_t message_type;
  const char* message;
} brick_detail_event;

#ifdef BRICK_DISABLE

BRICK_API int brick_enabled(void) { return 0; }
BRICK_API void* brick_detail_domain(void) { return BRICK_DETAIL_NULL; }
BRICK_API brick_detail_function brick_detail_slot(int module, int id) {
  (void)module;
  (void)id;
  return BRICK_DETAIL_NULL;
}

#else

enum { BRICK_DETAIL_FRESH, BRICK_DETAIL_LOADING, BRICK_DETAIL_OFF, BRICK_DETAIL_ON };

struct brick_detail_client {
  int state;
  void* domain;
  brick_detail_function slots[BRICK_DETAIL_MODULES][BRICK_DETAIL_SLOTS];
  brick_detail_function* tables[BRICK_DETAIL_MODULES][BRICK_DETAIL_SLOTS + 1];
};

/* One for each program or shared library. */
extern __attribute__((visibility("hidden"))) struct brick_detail_client brick_detail_client_v1;
__attribute__((weak)) struct brick_detail_client brick_detail_client_v1;

/* The tool stores its functions through these tables. */
BRICK_API int brick_detail_module_table(int module, brick_detail_function*** table,
                                        unsigned* size) {
  static const unsigned sizes[BRICK_DETAIL_MODULES] = {0, 16, 9, 15, 7, 16, 7};
  unsigned id;
  if (module < BRICK_DETAIL_CORE || module >= BRICK_DETAIL_MODULES) return 0;
  for (id = 1; id < sizes[module]; ++id)
    brick_detail_client_v1.tables[module][id] = &brick_detail_client_v1.slots[module][id];
  if (table) *table = brick_detail_client_v1.tables[module];
  if (size) *size = sizes[module];
  return 1;
}

BRICK_API void brick_detail_tool_version(uint32_t version) { (void)version; }

BRICK_API const void* brick_detail_export_table(uint32_t id) {
  static const struct {
    size_t size;
    int (*module_table)(int, brick_detail_function***, unsigned*);
  } callbacks = {sizeof(callbacks), brick_detail_module_table};
  static const struct {
    size_t size;
    uint32_t version;
    uint32_t reserved;
    void (*set_tool_version)(uint32_t);
  } version = {sizeof(version), 3, 0, brick_detail_tool_version};
  if (id == 1) return &callbacks;
  if (id == 3) return &version;
  return BRICK_DETAIL_NULL;
}

BRICK_API int brick_detail_attach(void) {
  int (*initialize)(const void* (*)(uint32_t));
  brick_detail_function create;
  void* found;
  const char* path = getenv("NVTX_INJECTION64_PATH");
  if (!path || !*path) {
    /* CUDA may start later, or never. Other tools' libraries are left to it. */
    path = getenv("CUDA_INJECTION64_PATH");
    if (!path || !strstr(path, "libbrick.so")) return 0;
  }
  found = dlopen(path, RTLD_LAZY);
  if (found) found = dlsym(found, "InitializeInjectionNvtx2");
  if (!found) return 0;
  memcpy(&initialize, &found, sizeof(found));
  if (!initialize(brick_detail_export_table)) return 0;
  create = brick_detail_client_v1.slots[BRICK_DETAIL_DOMAINS][BRICK_DETAIL_DOMAIN_CREATE];
  if (create)
    brick_detail_client_v1.domain = BRICK_DETAIL_BITS(void* (*)(const char*), create)("brick");
  return 1;
}

static __attribute__((noinline, cold, unused)) int brick_detail_load(void) {
  const int saved_errno = errno;
  int* shared = &brick_detail_client_v1.state;
  int state = BRICK_DETAIL_FRESH;
  if (__atomic_compare_exchange_n(shared, &state, BRICK_DETAIL_LOADING, 0, __ATOMIC_ACQUIRE,
                                  __ATOMIC_ACQUIRE)) {
    __atomic_store_n(shared, brick_detail_attach() ? BRICK_DETAIL_ON : BRICK_DETAIL_OFF,
                     __ATOMIC_RELEASE);
  }
  while ((state = __atomic_load_n(shared, __ATOMIC_ACQUIRE)) == BRICK_DETAIL_LOADING) sched_yield();
  errno = saved_errno;
  return state == BRICK_DETAIL_ON;
}

BRICK_API int brick_enabled(void) {
  const int state = __atomic_load_n(&brick_detail_client_v1.state, __ATOMIC_ACQUIRE);
  if (__builtin_expect(state == BRICK_DETAIL_OFF, 1)) return 0;
  return state == BRICK_DETAIL_ON || brick_detail_load();
}

BRICK_API void* brick_detail_domain(void) { return brick_detail_client_v1.domain; }

/* Null with no tool, or if the tool does not want the call. */
BRICK_API brick_detail_function brick_detail_slot(int module, int id) {
  return brick_enabled() ? brick_detail_client_v1.slots[module][id] : BRICK_DETAIL_NULL;
}

#endif /* BRICK_DISABLE */

/* A message under construction. What does not fit is cut. */
typedef struct brick_detail_text {
  size_t size;
  char bytes[4096];
} brick_detail_text;

BRICK_API void brick_detail_put(brick_detail_text* out, const char* text) {
  size_t size = out->size;
  while (text && *text && size + 1 < sizeof(out->bytes)) out->bytes[size++] = *text++;
  out->bytes[size] = 0;
  out->size = size;
}

BRICK_API void brick_detail_start(brick_detail_text* out, const char* text) {
  out->size = 0;
  brick_detail_put(out, text);
}

BRICK_API void brick_detail_put_number(brick_detail_text* out, const char* before,
                                       uint64_t number) {
  char digits[21];
  size_t first = sizeof(digits) - 1;
  digits[first] = 0;
  do {
    digits[--first] = "0123456789"[number % 10];
    number /= 10;
  } while (number != 0);
  brick_detail_put(out, before);
  brick_detail_put(out, digits + first);
}

BRICK_API void brick_detail_put_dtype(brick_detail_text* out, brick_dtype dtype) {
  const char* const names[] = {"f32", "f16", "bf16", "f64", "i32", "i8"};
  brick_detail_put(out, " dtype=");
  brick_detail_put(out, BRICK_DETAIL_CAST(size_t, dtype) < 6 ? names[dtype] : "unknown");
}

BRICK_API void brick_detail_send(const char* message, int32_t payload_type, uint64_t payload) {
  const brick_detail_function mark =
      brick_detail_slot(BRICK_DETAIL_DOMAINS, BRICK_DETAIL_DOMAIN_MARK);
  if (mark) {
    const brick_detail_event event = {3, sizeof(event), 0, 0,      0, payload_type,
                                      0, payload,       1, message};
    BRICK_DETAIL_BITS(void (*)(void*, const brick_detail_event*), mark)
    (brick_detail_domain(), &event);
  }
}

/* These build messages, and stay out of the caller's code and stack frame. */
#ifdef BRICK_DISABLE
#define BRICK_DETAIL_SLOW BRICK_API
#else
#define BRICK_DETAIL_SLOW static __attribute__((noinline, unused))
#endif

BRICK_DETAIL_SLOW void brick_detail_layer(uint64_t index) {
  brick_detail_text out;
  out.size = 0;
  brick_detail_put_number(&out, "layer_", index);
  brick_begin(out.bytes);
}

BRICK_DETAIL_SLOW void brick_detail_work(const char* name, const char* verb, brick_work work) {
  brick_detail_text out;
  brick_detail_start(&out, verb);
  if (work.elements) brick_detail_put_number(&out, " elements=", work.elements);
  if (work.flops || work.bytes) brick_detail_put_number(&out, " flops=", work.flops);
  if (work.bytes) brick_detail_put_number(&out, " bytes=", work.bytes);
  brick_detail_put_dtype(&out, work.dtype);
  brick_begin(name);
  brick_detail_send(out.bytes, BRICK_DETAIL_NO_PAYLOAD, 0);
}

/* With no span, it is for this thread's last marker. */
BRICK_DETAIL_SLOW void brick_detail_note(const brick_span* span, const char* text) {
  brick_detail_text out;
  brick_detail_start(&out, "text");
  if (span) brick_detail_put_number(&out, " span=", span->id);
  brick_detail_put(&out, " text=");
  brick_detail_put(&out, text);
  brick_detail_send(out.bytes, BRICK_DETAIL_NO_PAYLOAD, 0);
}

BRICK_DETAIL_SLOW void brick_detail_count(const char* counter, int64_t amount) {
  brick_detail_text out;
  brick_detail_start(&out, "count name=");
  brick_detail_put(&out, counter);
  brick_detail_send(out.bytes, BRICK_DETAIL_SIGNED, BRICK_DETAIL_CAST(uint64_t, amount));
}

BRICK_DETAIL_SLOW void brick_detail_tensor(brick_tensor tensor, const char* owner, uint64_t id) {
  brick_detail_text out;
  size_t axis;
  brick_detail_start(&out, "tensor");
  brick_detail_put_dtype(&out, tensor.dtype);
  brick_detail_put(&out, tensor.rank == 0 ? " shape=1" : " shape=");
  /* One axis too many is enough for the profiler to refuse it. */
  for (axis = 0; tensor.shape && axis < tensor.rank && axis <= BRICK_MAX_RANK; ++axis)
    brick_detail_put_number(&out, axis == 0 ? "" : "x", tensor.shape[axis]);
  if (tensor.on_device)
    brick_detail_put_number(&out, " stream=", BRICK_DETAIL_BITS(uintptr_t, tensor.stream));
  if (owner) brick_detail_put_number(&out, owner, id);
  brick_detail_put(&out, " name=");
  brick_detail_put(&out, tensor.name);
  brick_detail_send(out.bytes, BRICK_DETAIL_UNSIGNED, BRICK_DETAIL_BITS(uintptr_t, tensor.data));
}

BRICK_API const char* brick_name(brick_id id) {
  static const char* const names[BRICK_ID_COUNT] = {"RmsNorm",
                                                    "LayerNorm",
                                                    "QkvProjection",
                                                    "Rope",
                                                    "AttentionScore",
                                                    "AttentionSoftmax",
                                                    "AttentionOutput",
                                                    "OutputProjection",
                                                    "GateProjection",
                                                    "UpProjection",
                                                    "Activation",
                                                    "DownProjection",
                                                    "SwiGLU",
                                                    "Embedding",
                                                    "LmHead",
                                                    "Sampling",
                                                    "TopK",
                                                    "TopP",
                                                    "KVCache",
                                                    "SpMV",
                                                    "SpMM",
                                                    "FFT",
                                                    "LU",
                                                    "QR",
                                                    "SVD"};
  return BRICK_DETAIL_CAST(size_t, id) < sizeof(names) / sizeof(names[0]) ? names[id] : "";
}

BRICK_API void brick_begin(const char* name) {
  const brick_detail_function push = brick_detail_slot(BRICK_DETAIL_CORE, BRICK_DETAIL_PUSH);
  if (push) BRICK_DETAIL_BITS(int (*)(const char*), push)(name ? name : "");
}

BRICK_API void brick_begin_id(brick_id id) {
  if (brick_enabled()) brick_begin(brick_name(id));
}

BRICK_API void brick_begin_layer(uint64_t index) {
  if (brick_enabled()) brick_detail_layer(index);
}

BRICK_API void brick_begin_work(const char* name, brick_work work) {
  if (brick_enabled()) brick_detail_work(name, "work", work);
}

BRICK_API void brick_begin_tile(const char* name, brick_level level, brick_work work) {
  if (!brick_enabled()) return;
  brick_detail_work(name,
                    level == BRICK_MICRO  ? "work level=micro"
                    : level == BRICK_MIDI ? "work level=midi"
                                          : "work level=macro",
                    work);
}

BRICK_API void brick_end(void) {
  const brick_detail_function pop = brick_detail_slot(BRICK_DETAIL_CORE, BRICK_DETAIL_POP);
  if (pop) BRICK_DETAIL_BITS(int (*)(void), pop)();
}

BRICK_API void brick_mark(const char* name, const char* text) {
  const brick_detail_function mark = brick_detail_slot(BRICK_DETAIL_CORE, BRICK_DETAIL_MARK);
  if (!mark) return;
  BRICK_DETAIL_BITS(void (*)(const char*), mark)(name ? name : "");
  if (text) brick_detail_note(BRICK_DETAIL_NULL, text);
}

BRICK_API brick_span brick_span_begin(const char* name, const char* text) {
  const brick_detail_function start = brick_detail_slot(BRICK_DETAIL_CORE, BRICK_DETAIL_START);
  brick_span span = {0};
  if (!start) return span;
  span.id = BRICK_DETAIL_BITS(uint64_t(*)(const char*), start)(name ? name : "");
  brick_span_text(span, text);
  return span;
}

BRICK_API void brick_span_text(brick_span span, const char* text) {
  if (text && brick_enabled()) brick_detail_note(&span, text);
}

BRICK_API void brick_span_end(brick_span span) {
  const brick_detail_function end = brick_detail_slot(BRICK_DETAIL_CORE, BRICK_DETAIL_END);
  if (end) BRICK_DETAIL_BITS(void (*)(uint64_t), end)(span.id);
}

BRICK_API void brick_set_position(uint64_t position) {
  brick_detail_send("position", BRICK_DETAIL_UNSIGNED, position);
}

BRICK_API void brick_count(const char* counter, int64_t amount) {
  if (brick_enabled()) brick_detail_count(counter, amount);
}

BRICK_API void brick_pause(void) { brick_detail_send("pause", BRICK_DETAIL_NO_PAYLOAD, 0); }

BRICK_API void brick_resume(void) { brick_detail_send("resume", BRICK_DETAIL_NO_PAYLOAD, 0); }

BRICK_API brick_tensor brick_host_tensor(const char* name, const void* data, brick_dtype dtype,
                                         size_t rank, const size_t* shape) {
  const brick_tensor tensor = {name, data, dtype, 0, BRICK_DETAIL_NULL, rank, shape};
  return tensor;
}

BRICK_API brick_tensor brick_device_tensor(const char* name, const void* data, brick_dtype dtype,
                                           size_t rank, const size_t* shape, void* stream) {
  brick_tensor tensor = {name, data, dtype, 1, BRICK_DETAIL_NULL, rank, shape};
  tensor.stream = stream;
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (!stream) tensor.stream = BRICK_DETAIL_BITS(void*, 2); /* cudaStreamPerThread */
#endif
  return tensor;
}

BRICK_API void brick_log(brick_tensor tensor) {
  if (brick_enabled()) brick_detail_tensor(tensor, BRICK_DETAIL_NULL, 0);
}

BRICK_API void brick_log_f32(const char* name, const float* data, size_t count) {
  brick_log(brick_host_tensor(name, data, BRICK_F32, 1, &count));
}

BRICK_API void brick_log_device(const char* name, const void* data, brick_dtype dtype, size_t count,
                                void* stream) {
  brick_log(brick_device_tensor(name, data, dtype, 1, &count, stream));
}

BRICK_API void brick_mark_tensor(const char* name, const char* text, brick_tensor tensor) {
  if (!brick_enabled()) return;
  brick_mark(name, text);
  brick_detail_tensor(tensor, " marker=", 1);
}

BRICK_API void brick_span_tensor(brick_span span, brick_tensor tensor) {
  if (brick_enabled()) brick_detail_tensor(tensor, " span=", span.id);
}

#ifdef __cplusplus
} /* extern "C" */

namespace brick {

/* Each of these lasts until its scope ends. */
class Brick {
 public:
  explicit Brick(const char* name) { brick_begin(name); }
  explicit Brick(brick_id id) { brick_begin_id(id); }
  Brick(const char* name, brick_work work) { brick_begin_work(name, work); }
  Brick(brick_id id, brick_work work) { brick_begin_work(brick_name(id), work); }
  ~Brick() { brick_end(); }
  Brick(const Brick&) = delete;
  Brick& operator=(const Brick&) = delete;
};

class Layer {
 public:
  explicit Layer(uint64_t index) { brick_begin_layer(index); }
  ~Layer() { brick_end(); }
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
};

class Tile {
 public:
  Tile(const char* name, brick_level level, brick_work work) {
    brick_begin_tile(name, level, work);
  }
  ~Tile() { brick_end(); }
  Tile(const Tile&) = delete;
  Tile& operator=(const Tile&) = delete;
};

class Span {
 public:
  explicit Span(const char* name, const char* text = nullptr)
      : span_(brick_span_begin(name, text)) {}
  ~Span() { brick_span_end(span_); }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

  void set_text(const char* text) const { brick_span_text(span_, text); }
  void log(const brick_tensor& tensor) const { brick_span_tensor(span_, tensor); }

 private:
  brick_span span_;
};

/* These nest, and leave capture as they found it. */
class Pause {
 public:
  Pause() { brick_detail_send("pause scoped=1", BRICK_DETAIL_NO_PAYLOAD, 0); }
  ~Pause() { brick_detail_send("resume scoped=1", BRICK_DETAIL_NO_PAYLOAD, 0); }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
};

}  // namespace brick
#endif /* __cplusplus */
/* NOLINTEND */

#endif /* BRICK_BRICK_H */
