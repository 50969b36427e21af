"""Running the real command on a pseudo-terminal."""

import contextlib
import os
import pty
import re
import subprocess
import termios

from tests.support.command import FLEET

STYLE = re.compile(r"\x1b\[[\d;]*m")
# All that the live view may send: styles, the cursor hidden or shown, a line up, a line erased.
OUR_CODES = re.compile(r"\x1b\[([\d;]*m|\?25[lh]|1A|2K)")


class Screen:
    """`raw` is all that the command has written."""

    def __init__(self, process, descriptor):
        self.process, self._descriptor, self._bytes = process, descriptor, b""

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        """What is left on the screen and in its scrollback."""
        lines, row = [""], 0
        for piece in re.split(r"(\x1b\[1A|\x1b\[2K|\n)", self.raw):
            if piece == "\n":
                row += 1
                lines += [""] * (row + 1 - len(lines))
            elif piece == "\x1b[1A":
                row -= 1
            else:
                lines[row] = "" if piece == "\x1b[2K" else lines[row] + OUR_CODES.sub("", piece).strip("\r")
        return "\n".join(lines)

    def until(self, pattern):
        while not re.search(pattern, self.text):
            assert self._read(), self.raw

    def type(self, line):
        os.write(self._descriptor, f"{line}\n".encode())

    def finish(self):
        while self._read():
            pass
        assert "Traceback" not in self.raw, self.raw
        return self.process.wait()

    def _read(self):
        with contextlib.suppress(OSError):
            self._bytes += (more := os.read(self._descriptor, 65536))
            return bool(more)
        return False


@contextlib.contextmanager
def on_screen(team, *words, columns=100, **env):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (30, columns))
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in ("CI", "NO_COLOR", "COLUMNS", "LINES")
    }
    env = {**kept, "TERM": "xterm", "PYTHONUTF8": "1", "FLEET_HOME": str(team.home), **env}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*FLEET, *words], cwd=team.workspace, env=env, **streams) as process:
        os.close(theirs)
        try:
            yield Screen(process, ours)
        finally:
            process.kill()
            os.close(ours)
