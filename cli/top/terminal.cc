#include "cli/top/terminal.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "cli/top/terminal_signals.h"
#include "cli/top/terminfo.h"

#define NCURSES_NOMACROS 1
#define NCURSES_WIDECHAR 1
#include <curses.h>

namespace brick::cli::top {
namespace {

constexpr int kEscapeDelayMs = 50;
constexpr short kDefault = -1;
constexpr wint_t kRedraw = 0x0c;  // Ctrl-L.

struct Look {
  short foreground;
  short background;
  attr_t with_colour;
  attr_t without_colour;
};

// In the order of Tone.
constexpr auto kLooks = std::to_array<Look>({
    {kDefault, kDefault, A_NORMAL, A_NORMAL},
    {kDefault, kDefault, A_DIM, A_DIM},
    {kDefault, kDefault, A_BOLD, A_BOLD},
    {COLOR_CYAN, kDefault, A_NORMAL, A_NORMAL},
    {COLOR_GREEN, kDefault, A_NORMAL, A_NORMAL},
    {COLOR_MAGENTA, kDefault, A_NORMAL, A_NORMAL},
    {COLOR_YELLOW, kDefault, A_NORMAL, A_NORMAL},
    {COLOR_YELLOW, kDefault, A_BOLD, A_BOLD},
    {COLOR_RED, kDefault, A_BOLD, A_BOLD},
    {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_BOLD | A_UNDERLINE},
    {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE},
    {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_REVERSE},
    {COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_REVERSE},
    {COLOR_WHITE, COLOR_RED, A_BOLD, A_REVERSE | A_BOLD},
});
static_assert(kLooks.size() == static_cast<size_t>(Tone::kErrorBadge) + 1);

constexpr auto kSpecialKeys = std::to_array<std::pair<int, Key>>({{KEY_UP, kUp},
                                                                  {KEY_DOWN, kDown},
                                                                  {KEY_LEFT, kLeft},
                                                                  {KEY_RIGHT, kRight},
                                                                  {KEY_PPAGE, kPageUp},
                                                                  {KEY_NPAGE, kPageDown},
                                                                  {KEY_HOME, kHome},
                                                                  {KEY_END, kEnd},
                                                                  {KEY_BTAB, kBackTab},
                                                                  {KEY_ENTER, kEnter},
                                                                  {KEY_BACKSPACE, kBackspace},
                                                                  {KEY_F(1), kHelp}});

// Terminals send these whatever their entry says, and the rest would be taken as typed.
constexpr auto kCommonSequences =
    std::to_array<std::pair<const char*, int>>({{"\x1b[A", KEY_UP},
                                                {"\x1b[B", KEY_DOWN},
                                                {"\x1b[C", KEY_RIGHT},
                                                {"\x1b[D", KEY_LEFT},
                                                {"\x1b[H", KEY_HOME},
                                                {"\x1b[F", KEY_END},
                                                {"\x1bOH", KEY_HOME},
                                                {"\x1bOF", KEY_END},
                                                {"\x1b[1~", KEY_HOME},
                                                {"\x1b[4~", KEY_END},
                                                {"\x1b[5~", KEY_PPAGE},
                                                {"\x1b[6~", KEY_NPAGE},
                                                {"\x1b[Z", KEY_BTAB}});

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool StartColour() {
  if (!Variable("NO_COLOR").empty() || !has_colors() || start_color() != OK) return false;
  const bool has_default = use_default_colors() == OK;
  for (size_t i = 1; i < kLooks.size(); ++i) {
    const auto or_else = [&](short colour, short other) {
      return colour != kDefault || has_default ? colour : other;
    };
    init_pair(static_cast<short>(i), or_else(kLooks[i].foreground, COLOR_WHITE),
              or_else(kLooks[i].background, COLOR_BLACK));
  }
  return true;
}

void FollowSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0 ||
      !is_term_resized(size.ws_row, size.ws_col))
    return;
  resize_term(size.ws_row, size.ws_col);
  clearok(curscr, TRUE);
}

std::vector<Key> ReadKeys() {
  std::vector<Key> keys;
  wint_t code = 0;
  for (int kind = 0; (kind = wget_wch(stdscr, &code)) != ERR;) {
    if (kind == KEY_CODE_YES) {
      const auto* special =
          std::ranges::find(kSpecialKeys, static_cast<int>(code), &std::pair<int, Key>::first);
      if (special != kSpecialKeys.end()) keys.push_back(special->second);
    } else if (code == kRedraw) {
      clearok(curscr, TRUE);
    } else if (code < kUp) {
      keys.push_back(code == '\r' ? kEnter : code == '\b' ? kBackspace : code);
    }
  }
  return keys;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Terminal>> Terminal::Open() {
  const std::string wanted = Variable("TERM");
  std::string type;
  std::optional<TerminfoEntry> entry;
  for (const char* candidate : {wanted.c_str(), "xterm", "vt100"}) {
    if (!entry) entry = FindTerminfoEntry(type = candidate);
  }
  if (!entry) return absl::NotFoundError("there is no terminfo entry for TERM=" + wanted);
  if (!entry->can_move_cursor || wanted == "dumb")
    return absl::FailedPreconditionError("TERM=" + wanted + " cannot move the cursor");
  // NOLINTBEGIN(clang-analyzer-unix.Stream): ncurses keeps it.
  FILE* keyboard = isatty(STDIN_FILENO) == 1 ? stdin : std::fopen("/dev/tty", "re");
  if (keyboard == nullptr)
    return absl::FailedPreconditionError("there is no terminal to read keys from");

  CatchSignals(entry->farewell);
  if (newterm(type.c_str(), stdout, keyboard) == nullptr) {
    ReleaseSignals();
    if (keyboard != stdin) std::fclose(keyboard);
    return absl::FailedPreconditionError("ncurses cannot use TERM=" + type);
  }
  std::unique_ptr<Terminal> terminal(new Terminal);
  terminal->keyboard_fd_ = fileno(keyboard);
  // NOLINTEND(clang-analyzer-unix.Stream)
  terminal->has_colour_ = StartColour();
  if (type != wanted)
    terminal->note_ =
        absl::StrCat("TERM=", wanted, " has no terminfo entry, so this is drawn for ", type, ".");
  cbreak();
  noecho();
  curs_set(0);
  typeahead(-1);
  keypad(stdscr, TRUE);
  nodelay(stdscr, TRUE);
  set_escdelay(kEscapeDelayMs);
  for (const auto& [sequence, code] : kCommonSequences) {
    if (key_defined(sequence) == 0) define_key(sequence, code);
  }
  FollowSize();
  return terminal;
}

Terminal::~Terminal() {
  endwin();
  ReleaseSignals();
}

Terminal::Input Terminal::Wait(std::chrono::milliseconds timeout) {
  std::array<pollfd, 2> watched = {{{keyboard_fd_, POLLIN, 0}, {WakeFd(), POLLIN, 0}}};
  poll(watched.data(), watched.size(), static_cast<int>(timeout.count()));
  Signals signals = TakeSignals();
  if (signals.fatal != 0 || signals.suspend) endwin();
  if (signals.suspend && signals.fatal == 0) {
    Obey(SIGTSTP);
    signals.fatal = TakeSignals().fatal;
  }
  if (signals.fatal != 0) Obey(signals.fatal);
  if (signals.suspend || signals.resume) {
    // A stop that could not be caught has left the terminal as the shell likes it.
    if (!signals.suspend) endwin();
    wrefresh(curscr);
    wrefresh(stdscr);
  }
  FollowSize();
  if ((watched[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0)
    return {.keys = {}, .has_hung_up = true};
  return {.keys = ReadKeys()};
}

void Terminal::Wake() { WakeUp(); }

void Terminal::Draw(const Lines& screen) const {
  werase(stdscr);
  for (int row = 0; const Line& line : screen) {
    wmove(stdscr, row++, 0);
    const std::vector<Line::Glyph>& glyphs = line.glyphs();
    for (size_t next = 0; next < glyphs.size();) {
      const Tone tone = glyphs[next].tone;
      std::wstring text;
      for (; next < glyphs.size() && glyphs[next].tone == tone; ++next) text += glyphs[next].code;
      const Look& look = kLooks[static_cast<size_t>(tone)];
      wattr_set(stdscr, has_colour_ ? look.with_colour : look.without_colour,
                has_colour_ ? static_cast<short>(tone) : short{0}, nullptr);
      waddnwstr(stdscr, text.data(), static_cast<int>(text.size()));
    }
  }
  wrefresh(stdscr);
}

int Terminal::width() { return getmaxx(stdscr); }
int Terminal::height() { return getmaxy(stdscr); }

}  // namespace brick::cli::top
