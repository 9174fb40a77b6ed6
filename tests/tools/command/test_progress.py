"""The line that tells a terminal what the command is doing. Pipes hold it up at each stage."""

import os
import pty
import re
import select
import subprocess

from harness import COMMAND, rand, single

LAYER = single("MatMul", rand(1, 256), rand(256, 256)).proto.SerializeToString()


def read_until(terminal, pattern):
    text = b""
    while not re.search(pattern, text):
        assert select.select([terminal], [], [], 60)[0], text
        text += os.read(terminal, 4096)
    return text


def test_a_stage_that_lasts_shows_on_a_terminal_and_nowhere_else():
    terminal, stderr = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    silent = subprocess.Popen([COMMAND, "-", "-o", os.devnull], stderr=subprocess.PIPE, **pipes)
    shown = subprocess.Popen([COMMAND, "-", "-o", "-"], stderr=stderr, **pipes)
    try:
        read_until(terminal, rb"\rreading, \d+ s")
        shown.stdin.write(LAYER)
        shown.stdin.close()
        read_until(terminal, rb"\rwriting \[.*%, \d+ s")
        assert shown.stdout.read()[4:8] == b"TFL3"
        assert re.search(rb"\r +\rwrote ", read_until(terminal, rb"wrote "))
        assert silent.communicate(LAYER)[1] == b""
        assert (shown.wait(), silent.wait()) == (0, 0)
    finally:
        for process in (shown, silent):
            process.kill()
        os.close(terminal)
        os.close(stderr)
