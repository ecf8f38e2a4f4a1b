#include "cli/top/session.h"

#include <chrono>
#include <cstdlib>
#include <utility>

#include "cli/top/feed.h"
#include "cli/top/keys.h"
#include "cli/top/screen.h"

namespace brick::cli::top {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTick{1000};
constexpr std::chrono::milliseconds kTickWhileLoading{200};
constexpr std::chrono::seconds kMessageTime{8};

void Loop(const Source& source, Feed& feed, Model& model, Terminal& terminal) {
  Clock::time_point view_time = Clock::now();
  Clock::time_point message_time = Clock::now();
  model.message = Line(terminal.note(), Tone::kWarning);
  model.Refresh();
  while (true) {
    terminal.Draw(Screen(model, Terminal::width(), Terminal::height()));
    const Terminal::Input input = terminal.Wait(model.IsLoading() ? kTickWhileLoading : kTick);
    if (input.has_hung_up) return;
    const Clock::time_point now = Clock::now();
    // Keys come first, because they are about what was on the screen.
    for (const Key key : input.keys) {
      const Effect effect = Press(key, model);
      if (effect.quits) return;
      if (effect.command) {
        feed.Send(*effect.command);
        model.message = Line("Waiting for the collector's answer...");
      }
      message_time = now;
    }

    Feed::News news = feed.Take();
    if (news.view != nullptr) {
      model.Receive(std::move(news.view), news.answered);
      view_time = now;
    }
    if (news.link) model.link = news.link;
    if (news.outcome) {
      model.message = *news.outcome;
      message_time = now;
    }
    if (now - message_time > kMessageTime) model.message = {};
    model.age_s = std::chrono::duration_cast<std::chrono::seconds>(now - view_time).count();
    model.progress = source.progress();
    model.AskForDetail();
    feed.Watch(model.chosen);
  }
}

}  // namespace

void RunSession(Source& source, Model& model, std::unique_ptr<Terminal> terminal) {
  Feed feed(source, model.chosen, Terminal::Wake);
  Loop(source, feed, model, *terminal);
  terminal.reset();
  std::_Exit(0);
}

}  // namespace brick::cli::top
