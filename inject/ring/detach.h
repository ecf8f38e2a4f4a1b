// Starts a helper program that its starter cannot notice.
#pragma once

#include <string>
#include <vector>

namespace brick::ring {

// Runs `argv[0]` in its own session and in `/`, with its standard streams on /dev/null, no other
// descriptor of ours and nothing injected. It is not our child and sends no SIGCHLD, so `wait`,
// `app | cat` and Ctrl-C behave as without it. `fd`, unless -1, is passed on as kRelayFd.
// Returns 0 or an errno value.
int StartDetached(const std::vector<std::string>& argv, int fd);

}  // namespace brick::ring
