#pragma once

namespace brick::cli::top {

// A character, or one of those below, which come after Unicode's last.
using Key = char32_t;

inline constexpr Key kTab = '\t';
inline constexpr Key kEnter = '\n';
inline constexpr Key kEscape = 0x1b;
inline constexpr Key kBackspace = 0x7f;
inline constexpr Key kEraseLine = 0x15;  // Ctrl-U.

inline constexpr Key kUp = 0x110000;
inline constexpr Key kDown = kUp + 1;
inline constexpr Key kLeft = kUp + 2;
inline constexpr Key kRight = kUp + 3;
inline constexpr Key kPageUp = kUp + 4;
inline constexpr Key kPageDown = kUp + 5;
inline constexpr Key kHome = kUp + 6;
inline constexpr Key kEnd = kUp + 7;
inline constexpr Key kBackTab = kUp + 8;
inline constexpr Key kHelp = kUp + 9;

}  // namespace brick::cli::top
