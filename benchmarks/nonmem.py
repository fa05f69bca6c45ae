"""Runs every NONMEM control stream under some folders, beside the results that NONMEM left there.

    python benchmarks/nonmem.py FOLDER... [--limit SECONDS] [--only PATTERN] [--skip PATTERN] [--no-fit]

Each run has a process of its own, one core and no compiled code, so its CPU seconds include reading and compiling.
NONMEM's seconds are those of its listing, on whatever machine that was.

In the DDMORE repository the data and the listing have other names than the stream gives, and are found by the nearest
names among the simulated files. Where that listing begins with another stream, the OFVs are of the listing's own.
"""

import argparse
import multiprocessing
import os
import re
import signal
import statistics
import tempfile
import time
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from peers import ONE_CORE

os.environ |= ONE_CORE

import trialwright as tw

STREAMS, DATA, LISTINGS = (".mod", ".ctl", ".nmctl"), (".csv", ".dta", ".dat", ".txt"), (".lst", ".res", ".out")
HEADER = "run", "method", "NONMEM's OFV", "ours there", "our fit", "NONMEM s", "our s", "remark"
WIDTHS = 44, 8, 13, 11, 9, 9, 7, 0
NO_DATA = "no data"


def nearest(stream, name, suffixes):
    def likeness(path):
        matcher = SequenceMatcher(a=name, b=path.name)
        return path.name.startswith(Path(name).stem), matcher.ratio()

    files = [path for path in sorted(stream.parent.iterdir()) if path.suffix.lower() in suffixes]
    pattern = "^(?!output).*simulated" if suffixes == DATA else "simulated"
    return max((path for path in files if re.search(pattern, path.name.lower())), key=likeness, default=None)


def with_data(stream, results=None):
    try:
        return tw.from_nonmem(stream, results=results)
    except tw.InputError as error:
        missing = re.search(r"no data file '(.*?)'", str(error))
        if not missing or not (data := nearest(stream, missing[1], DATA)):
            raise
        return tw.from_nonmem(stream, data, results)


def read(stream):
    run = with_data(stream)
    if run.results is None and (listing := nearest(stream, f"Output_simulated_{stream.stem}", LISTINGS)):
        with suppress(tw.InputError):  # if it is of another model
            run = with_data(stream, listing)
            if not run.same_run:
                run = with_data(listing)
    return run


def measure(stream, arguments, findings):
    """Reports what it finds as it goes, so that a run that is stopped keeps its first results."""

    def report(**found):
        findings.put(found)

    signal.setitimer(signal.ITIMER_PROF, arguments.limit)
    try:
        start = time.process_time()
        run = read(stream)
        report(method=run.method)
        if run.ofv is None or not run.same_run:
            report(remark="no results of this stream and these data")
            return
        found, seconds = run.results, time.process_time() - start
        comparable = run.same_method and run.method != "auto"
        report(ofv=run.ofv - run.ofv_constant, rounded=found.rounded, seconds=found.seconds, comparable=comparable)
        if not comparable:
            report(remark=found.method)
        if not run.same_method:
            return
        fits = comparable and not (arguments.no_fit or run.evaluates_only or "(Evaluation)" in found.method)
        with tempfile.TemporaryDirectory() as cache:
            os.environ["TRIALWRIGHT_CACHE"] = cache
            if fits:
                report(fitting=True)
                start = time.process_time()
                with suppress(tw.InputError):
                    fit = tw.fit(run.model, run.data, run.method)
                    report(fit=fit.ofv, our_seconds=seconds + time.process_time() - start, status=fit.status.kind)
            there = tw.evaluate(run.final, run.data, run.method)
        singular = re.search(r"unreliable for (\d+ subjects?)", " ".join(there.notes))
        report(there=there.ofv, singular=singular and f"{singular[1]} nearly singular")
    except tw.InputError as error:
        reason = " ".join(str(error).split("cannot be translated:")[-1].split())
        report(remark=NO_DATA if "no data file" in reason else reason[:100])


def in_own_process(stream, arguments):
    context = multiprocessing.get_context("fork")  # so that imports are not timed
    findings, found = context.SimpleQueue(), {}
    process = context.Process(target=measure, args=(stream, arguments, findings))
    process.start()
    process.join()
    while not findings.empty():
        found |= findings.get()
    if process.exitcode:
        found["remark"] = f"stopped after {arguments.limit:g} s" if process.exitcode == -signal.SIGPROF else "crashed"
    return found


def show(cells):
    texts = [
        f"{text:{'<' if k < 2 else '>'}{width}}" for k, (text, width) in enumerate(zip(cells, WIDTHS, strict=True))
    ]
    print(" ".join(texts).rstrip(), flush=True)


def line(name, found):
    def figure(key, form, less=0):
        return "" if found.get(key) is None else format(found[key] - less, form)

    ofv = found.get("ofv") or 0
    remarks = [
        found.get("remark"),
        "rounded" if found.get("rounded") else "",
        found.get("singular"),
        found.get("status"),
    ]
    return (
        name[: WIDTHS[0]],
        found.get("method", "refused")[: WIDTHS[1]],
        *(figure("ofv", ".3f"), figure("there", "+.3f", ofv), figure("fit", "+.3f", ofv)),
        *(figure("seconds", ".1f"), figure("our_seconds", ".2f")),
        "; ".join(text for text in remarks if text and text != "converged"),
    )


def summary(title, runs):
    """A run that was stopped counts as a miss, and as infinitely slow."""
    same = [run for run in runs if run.get("comparable")]
    close = sum(abs(run.get("there", float("inf")) - run["ofv"]) <= (0.5 if run["rounded"] else 0.05) for run in same)
    fitted = [run for run in same if run.get("fitting")]
    good = sum(run.get("fit", float("inf")) <= run["ofv"] + 0.1 for run in fitted)
    ratios = [run["seconds"] / run.get("our_seconds", float("inf")) for run in fitted if (run["seconds"] or 0) > 10]
    print(f"\n{title}\n  Read, of the streams with data: {sum('method' in run for run in runs)} of {len(runs)}.")
    print(f"  OFV at NONMEM's estimates within 0.05 (0.5 if they are rounded): {close} of {len(same)}.")
    if fitted:
        print(f"  Our fit no more than 0.1 above NONMEM's: {good} of {len(fitted)}.")
    if ratios:
        print(f"  Median speed in the {len(ratios)} runs that took NONMEM over 10 s: {statistics.median(ratios):.0f}x.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--limit", type=float, default=60, help="CPU seconds for each run")
    parser.add_argument("--only", default="", help="a pattern that the stream's path must have")
    parser.add_argument("--skip", default="$^", help="a pattern that it must not have")
    parser.add_argument("--no-fit", action="store_true", help="only evaluate at NONMEM's estimates")
    arguments = parser.parse_args()
    tw.fit, tw.from_nonmem  # noqa: B018 (imports them)
    show(HEADER)
    runs = {folder: [] for folder in arguments.folders}
    for folder, own in runs.items():
        for stream in sorted(path for path in folder.rglob("*") if path.suffix.lower() in STREAMS):
            if re.search(arguments.only, str(stream)) and not re.search(arguments.skip, str(stream)):
                if (found := in_own_process(stream, arguments)).get("remark") != NO_DATA:
                    own.append(found)
                show(line(f"{stream.parent.name[:12]}/{stream.name.removeprefix('Executable_')}", found))
    for folder, own in runs.items():
        summary(folder, own)
    if len(runs) > 1:
        summary("All", [run for own in runs.values() for run in own])


if __name__ == "__main__":
    main()
