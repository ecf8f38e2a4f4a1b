"""A terminal with a shell in it, to type into and to read from."""

import re
import shlex
import subprocess
import time

from conftest import BRICKCTL, TIMEOUT


class Terminal:
    """It has a tmux server of its own. Its shell is sh, which leaves the terminal's modes alone."""

    def __init__(self, box, width=80, height=24):
        self.box = box
        self.tmux("new-session", "-d", "-x", width, "-y", height, "env", "PS1=sh> ", "sh", "-i")
        self.wait("sh>")
        self.first_state = self.state()

    def tmux(self, *arguments):
        result = self.box.run("tmux", "-u", "-f", "/dev/null", "-S", self.box.runtime / "tmux", *arguments,
                              LANG="C.UTF-8", SHELL="/bin/sh")
        assert result.returncode == 0, result.stderr
        return result.stdout

    def top(self, *arguments, **variables):
        words = ["env", *(f"{name}={value}" for name, value in variables.items()), BRICKCTL, "top", *arguments]
        (self.box.folder / "command").write_text("ulimit -c 0; exec " + shlex.join(map(str, words)))
        self.type("sh command\n")

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def press(self, *keys):
        self.tmux("send-keys", "--", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def until(self, condition, *flags):
        """Returns the screen that met the condition."""
        deadline = time.monotonic() + TIMEOUT
        while not condition(screen := self.screen(*flags)):
            assert time.monotonic() < deadline, "waited too long, at\n" + screen
            time.sleep(0.05)
        return screen

    def wait(self, *patterns, without=r"\0"):
        return self.until(lambda screen: all(re.search(pattern, screen, re.MULTILINE) for pattern in patterns)
                          and not re.search(without, screen, re.MULTILINE))

    def state(self):
        """All that a full-screen program has to put back."""
        device, flags = self.tmux("display-message", "-p",
                                  "#{pane_tty} #{alternate_on}#{cursor_flag}#{keypad_cursor_flag}").split()
        return flags, subprocess.run(["stty", "-g", "-F", device], capture_output=True, check=True).stdout

    def wait_for_shell(self):
        self.until(lambda screen: screen.rstrip().endswith("sh>") and self.state() == self.first_state)

    def status(self):
        """Of the command that is ending."""
        self.wait_for_shell()
        self.type("echo status $?\n")
        return int(re.findall(r"^status (\d+)", self.wait(r"^status \d+"), re.MULTILINE)[-1])

    def close(self):
        self.tmux("kill-server")
