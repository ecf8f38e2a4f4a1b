// A line of the screen: characters that are safe to show, each with its width and its tone.
#pragma once

#include <absl/strings/string_view.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace brick::cli::top {

// Sets the process's character set: UTF-8 if the user's locale has it and `ascii` is not set, and
// otherwise ASCII, in which every other character of a name becomes `?`.
void ChooseCharacterSet(bool ascii);

// What top draws with. No meaning rests on colour alone.
struct Symbols {
  static const Symbols& Get();

  const char* compute;
  const char* communication;
  const char* transfer;
  const char* idle;
  const char* bar;
  const char* half_bar;
  const char* folded;
  const char* unfolded;
  const char* descending;
  const char* ascending;
  const char* across;
  const char* upright;
  const char* arrow;
  std::array<const char*, 8> levels;
};

enum class Tone : uint8_t {
  kPlain,
  kFaint,
  kStrong,
  kAccent,
  kCompute,
  kCommunication,
  kTransfer,
  kWarning,
  kError,
  // These have a background.
  kHeading,
  kSelected,
  kGoodBadge,
  kWarningBadge,
  kErrorBadge,
};

class Line {
 public:
  struct Glyph {
    wchar_t code;
    int8_t width;
    Tone tone;
  };

  Line() = default;
  // Text may be any bytes.
  explicit Line(absl::string_view text, Tone tone = Tone::kPlain) { Add(text, tone); }

  Line& Add(absl::string_view text, Tone tone = Tone::kPlain);
  Line& Add(const Line& other);
  Line& Repeat(absl::string_view text, int times, Tone tone = Tone::kPlain);
  // Makes it exactly this wide, with spaces or with "...".
  Line& Fit(int width);
  // Makes it exactly this wide, with `right` at its end.
  Line& Fit(int width, const Line& right);
  // Makes it at most this wide, with "..." in place of its start.
  Line& KeepEnd(int width);
  // Adds `part` after a gap, unless that would make it wider than `width`.
  bool AddIfRoom(const Line& part, int width, int gap = 2);
  Line& SetTone(Tone tone);

  int width() const { return width_; }
  const std::vector<Glyph>& glyphs() const { return glyphs_; }
  // UTF-8, with no spaces at its end.
  std::string Text() const;

 private:
  std::vector<Glyph> glyphs_;
  int width_ = 0;
};

using Lines = std::vector<Line>;

inline void Append(const Lines& more, Lines& all) {
  all.insert(all.end(), more.begin(), more.end());
}

// Lines of at most `width`: the first after `label`, and the rest aligned under it. A word that is
// too long for a line is split.
Lines Wrapped(const Line& label, absl::string_view text, int width, Tone tone = Tone::kPlain);

}  // namespace brick::cli::top
