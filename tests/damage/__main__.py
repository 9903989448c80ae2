"""Damage dumps of every format, use them, and report each kind of failure with its trial."""

import argparse
import faulthandler
import os
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from pathlib import Path

CPU_SECONDS, MEMORY_BYTES = 10, 2 << 30  # For each trial. A sound one takes a hundredth of that.
FORMATS = ("v2", "v1", "tracer", "recording", "v2", "arrays", "torch", "v2", "recording", "listen")


class Overtime(BaseException):
    """No handler in the product may take it for damage."""


def overtime(*_):
    raise Overtime(f"over {CPU_SECONDS} s")


def main():
    parser = argparse.ArgumentParser("python -m tests.damage", description=__doc__)
    parser.add_argument("--trials", type=int, default=16_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--format", choices=sorted(set(FORMATS)), help="skip the other trials")
    parser.add_argument("--harm", metavar="KIND", help="likewise: cut, flip, forge and so on")
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="repeat these trials")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the dumps that fail")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=folder, XDG_CACHE_HOME=f"{folder}/cache", OPENBLAS_NUM_THREADS="1")
        tally, failures = campaign(Path(folder), options)
    for format, outcomes in sorted(tally.items()):
        print(
            f"{format:10}", ", ".join(f"{n:,} {outcome}" for outcome, n in outcomes.most_common())
        )
    for kind, numbers in failures.items():
        print(f"{len(numbers):,} x {kind}: --only", *numbers[:8])
    print(f"{tally['by harm'].total():,} trials, {sum(map(len, failures.values())):,} failed")
    return bool(failures)


def campaign(folder, options):
    from tests.damage.subjects import make_subjects
    from tests.damage.trials import Harm, random_for, run_trial

    subjects = make_subjects(folder / "sound")
    shutil.copytree(folder / "sound", folder / "copy")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, overtime)
    tally, failures = defaultdict(Counter), defaultdict(list)
    for number in options.only or range(options.trials):
        format, rng = FORMATS[number % len(FORMATS)], random_for(options.seed, number)
        if options.format not in (None, format):
            continue
        sound, commands = rng.choice(subjects[format]), ["(opening)"]
        copy = folder / "copy" / sound.relative_to(folder / "sound")
        harm = Harm.choose(copy, rng)
        if options.harm not in (None, harm.kind):
            continue
        # A signal interrupts neither a deadlock nor a loop inside a library.
        faulthandler.dump_traceback_later(60 * CPU_SECONDS, exit=True)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            outcome = run_trial(sound, copy, harm, rng, commands.append)
        except (Exception, Overtime) as error:
            outcome, kind = "FAILED", f"{format}: {kind_of(error)}"
            if options.only or kind not in failures:
                print(f"Trial {number}: {harm.kind} {harm.file.relative_to(folder / 'copy')}")
                print(ascii(commands[-1][:200]), traceback.format_exc(-4), sep="\n", flush=True)
                if options.keep:
                    with harm.done():
                        shutil.copytree(copy, options.keep / str(number))
            failures[kind].append(number)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        tally[format][outcome] += 1
        tally["by harm"][harm.kind] += 1
    faulthandler.cancel_dump_traceback_later()
    return tally, failures


def kind_of(error):
    if isinstance(error, AssertionError) and error.args:
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    last = next((frame for frame in frames[::-1] if "tfdbg_cli" in frame.filename), frames[-1])
    return f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"


if __name__ == "__main__":
    sys.exit(main())
