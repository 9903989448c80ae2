"""Run a command; write its exit code, seconds and peak bytes to a file: stopwatch.py FILE COMMAND

A process inherits the peak memory of the one that started it. So commands are started from here,
a bare interpreter that is smaller than anything it measures.
"""

import os
import sys
import time

report, *command = sys.argv[1:]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
seconds = time.perf_counter() - start
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(report, "w") as file:
    print(os.waitstatus_to_exitcode(status), seconds, peak_bytes, file=file)
