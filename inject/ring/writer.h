// Appends records to the ring. One thread at a time may use a Writer.
#pragma once

#include <concepts>
#include <cstring>
#include <new>
#include <string_view>
#include <utility>

#include "inject/ring/layout.h"
#include "inject/ring/records.h"

namespace brick::ring {

enum class OnFull { kDrop, kWait };

// Most names need no call: two moves that overlap cover them.
[[gnu::always_inline]] inline void CopyText(void* to, std::string_view text) {
  const auto copy_ends = [&](auto size) {
    std::memcpy(to, text.data(), size);
    std::memcpy(static_cast<char*>(to) + text.size() - size, text.data() + text.size() - size,
                size);
  };
  if (text.size() >= 8 && text.size() <= 16) {
    copy_ends(std::integral_constant<size_t, 8>());
  } else if (text.size() >= 16 && text.size() <= 32) {
    copy_ends(std::integral_constant<size_t, 16>());
  } else if (!text.empty()) {
    std::memcpy(to, text.data(), text.size());
  }
}

class Writer {
 public:
  // `id` tells this writer from every other of the ring.
  Writer(Header& header, Lane lane, uint32_t id, uint32_t thread, OnFull on_full)
      : header_(&header), lane_(lane), id_(id), thread_(thread), on_full_(on_full) {}

  // Returns false if there was no room. The caller counts the loss. A long text is cut.
  template <typename Body>
  [[nodiscard, gnu::always_inline]] bool Write(const Body& body, std::string_view text = {}) {
    return Append(body, text.substr(0, kMaxTextBytes), /*continues=*/false);
  }

  // The same, but a long text takes several records.
  template <typename Body>
  [[nodiscard]] bool WriteWhole(const Body& body, std::string_view text) {
    bool continues = false;
    for (; text.size() > kMaxTextBytes; text.remove_prefix(kMaxTextBytes), continues = true) {
      if (!Append(Part{}, text.substr(0, kMaxTextBytes), continues)) return false;
    }
    return Append(body, text, continues);
  }

  // The same for what `make` returns, which is built in place: a large body that was just written
  // field by field is slow to copy.
  template <typename Make>
  [[nodiscard, gnu::always_inline]] bool Emplace(Make make) {
    using Body = decltype(make());
    return Append<Body>([&](std::byte* out) { new (out) Body(make()); }, {}, /*continues=*/false);
  }

  // Returns what it did before.
  OnFull SetOnFull(OnFull on_full) { return std::exchange(on_full_, on_full); }

  // Gives the current block back. A writer that is done must call it.
  void Seal();

  uint32_t id() const { return id_; }

 private:
  static constexpr size_t kPrefetchBytes = 512;

  template <typename Body>
  [[gnu::always_inline]] bool Append(const Body& body, std::string_view text, bool continues) {
    return Append<Body>([&](std::byte* out) { std::memcpy(out, &body, sizeof(body)); }, text,
                        continues);
  }

  template <typename Body>
  [[gnu::always_inline]] bool Append(std::invocable<std::byte*> auto put_body,
                                     std::string_view text, bool continues) {
    static_assert(RecordBytes(sizeof(Body), kMaxTextBytes) <= Block::kCapacity);
    const size_t size = RecordBytes(sizeof(Body), text.size());
    if (fill_ > Block::kCapacity - size && !NextBlock()) [[unlikely]]
      return false;
    const Prefix prefix{Body::kType, sizeof(Body), static_cast<uint16_t>(text.size()), continues};
    std::byte* out = block_->data.data() + fill_;
    // The relay has read these lines, so each must first come back from its core.
    __builtin_prefetch(out + kPrefetchBytes, /*rw=*/1);
    if (sizeof(Body) > 56) __builtin_prefetch(out + kPrefetchBytes + 64, /*rw=*/1);
    std::memcpy(out, &prefix, sizeof(prefix));
    put_body(out + sizeof(prefix));
    CopyText(out + sizeof(prefix) + sizeof(Body), text);
    fill_ += static_cast<uint32_t>(size);
    events_.Add(Body::kType);
    if constexpr (Body::kType == Type::kPop || Body::kType == Type::kEnd ||
                  Body::kType == Type::kMark)
      ++ranges_;
    block_->fill.store(fill_, std::memory_order_release);
    return true;
  }

  bool NextBlock();
  bool WaitForBlock(size_t among, int64_t longest_ns);
  bool TakeBlock(size_t among);

  Header* header_;
  Block* block_ = nullptr;
  uint32_t fill_ = Block::kCapacity;  // That much while it has no block.
  EventCounts events_;                // In the block.
  uint32_t ranges_ = 0;               // Those of them that are ranges or marks.
  int64_t block_taken_ns_ = 0;
  bool has_outrun_relay_ = false;  // A flood has waited in vain.
  Lane lane_;
  uint32_t id_;
  uint32_t thread_;
  OnFull on_full_;
};

}  // namespace brick::ring
