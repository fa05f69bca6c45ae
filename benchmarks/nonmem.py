"""Runs every NONMEM control stream under some folders, beside the results that NONMEM left there.

    python benchmarks/nonmem.py FOLDER... [--limit SECONDS] [--only PATTERN] [--no-fit]

Each run has a process of its own, one core and no compiled code, so its seconds include reading and compiling. NONMEM's
seconds are those of its listing, on whatever machine that was. A folder in the layout of the DDMORE repository, where
the data and the listing have other names than the stream gives, is matched by the nearest names of simulated files.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from peers import ONE_CORE

STREAMS = (".mod", ".ctl", ".nmctl")
HEADER = "run", "method", "NONMEM's OFV", "ours there", "our fit", "NONMEM s", "our s", "remark"
WIDTHS = 46, 8, 13, 11, 9, 9, 7, 0


def nearest(stream, name, suffixes):
    files = [path.name for path in stream.parent.iterdir() if path.suffix.lower() in suffixes]
    found = get_close_matches(name, [file for file in files if "simulated" in file.lower()], n=1, cutoff=0)
    return stream.with_name(found[0]) if found else None


def read(stream):
    import trialwright as tw

    data = None
    try:
        run = tw.from_nonmem(stream)
    except tw.InputError as error:
        missing = re.search(r"no data file '(.*?)'", str(error))
        if not missing or not (data := nearest(stream, missing[1], (".csv", ".dta", ".dat"))):
            raise
        run = tw.from_nonmem(stream, data)
    if run.results is None and (listing := nearest(stream, f"Output_simulated_{stream.stem}", (".lst", ".res"))):
        with suppress(tw.InputError):  # if it is of another model
            return tw.from_nonmem(stream, data, listing)
    return run


def measure(stream, fits):
    """Prints what it finds as it goes, so that a run that is stopped keeps its first results."""
    import trialwright as tw

    def report(**found):
        print(json.dumps(found), flush=True)

    tw.fit, tw.from_nonmem  # noqa: B018 (imports are not timed)
    try:
        start = time.process_time()
        run = read(stream)
        report(method=run.method, read=True)
        if (found := run.results) is None or found.observations not in (None, run.data.observation_rows.sum()):
            report(remark="no results of these data")
            return
        report(ofv=run.ofv, rounded=found.rounded, seconds=found.seconds, comparable=run.same_method)
        if not run.same_method:
            report(remark=found.method)
        if fits and not run.evaluates_only and "(Evaluation)" not in found.method:
            report(fitting=True)
            fit = tw.fit(run.model, run.data, run.method)
            report(fit=fit.ofv, our_seconds=time.process_time() - start, status=fit.status.kind)
        report(there=tw.evaluate(run.final, run.data, run.method).ofv)
    except tw.InputError as error:
        report(remark=" ".join(str(error).split("cannot be translated:")[-1].split())[:110])


def in_own_process(stream, arguments):
    command = [sys.executable, __file__, "--measure", stream, *(["--no-fit"] if arguments.no_fit else [])]
    with tempfile.TemporaryDirectory() as cache:
        try:
            environment = os.environ | ONE_CORE | {"TRIALWRIGHT_CACHE": cache}
            done = subprocess.run(command, env=environment, capture_output=True, timeout=arguments.limit, check=False)
            output, remark = done.stdout, done.returncode and done.stderr.decode().strip().rpartition("\n")[2]
        except subprocess.TimeoutExpired as stopped:
            output, remark = stopped.stdout or b"", f"stopped after {arguments.limit:g} s"
    found = {key: value for line in output.splitlines() for key, value in json.loads(line).items()}
    return found | ({"remark": remark} if remark else {})


def show(cells):
    texts = [
        f"{text:<{width}}" if k < 2 else f"{text:>{width}}"
        for k, (text, width) in enumerate(zip(cells, WIDTHS, strict=True))
    ]
    print(" ".join(texts).rstrip(), flush=True)


def line(name, found):
    def figure(key, form, less=0):
        return "" if found.get(key) is None else format(found[key] - less, form)

    ofv = found.get("ofv") or 0
    remarks = [found.get("remark"), "rounded" if found.get("rounded") else "", found.get("status")]
    remark = "; ".join(text for text in remarks if text and text != "converged")
    figures = figure("ofv", ".3f"), figure("there", "+.3f", ofv), figure("fit", "+.3f", ofv)
    return (
        name[-WIDTHS[0] :],
        found.get("method", "refused"),
        *figures,
        figure("seconds", ".1f"),
        figure("our_seconds", ".1f"),
        remark,
    )


def summary(runs):
    same = [run for run in runs if run.get("comparable") and run["method"] != "auto" and run.get("ofv") is not None]
    close = [abs(run["there"] - run["ofv"]) <= (0.5 if run["rounded"] else 0.05) for run in same if "there" in run]
    fitted = [run for run in same if run.get("fitting")]
    good = sum(run.get("fit", float("inf")) <= run["ofv"] + 0.1 for run in fitted)
    ratios = [run["seconds"] / run.get("our_seconds", float("inf")) for run in fitted if (run["seconds"] or 0) > 10]
    print(f"\nRead: {sum(bool(run.get('read')) for run in runs)} of {len(runs)}.")
    print(
        f"OFV at NONMEM's estimates, by FOCEI or Laplace, within 0.05 (0.5 if rounded): {sum(close)} of {len(close)}."
    )
    if fitted:
        print(f"Our fit no more than 0.1 above NONMEM's: {good} of {len(fitted)}.")
    if ratios:
        print(f"Median speed in the {len(ratios)} runs that took NONMEM over 10 s: {statistics.median(ratios):.0f}x.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--limit", type=float, default=120, help="seconds for each run")
    parser.add_argument("--only", default="", help="a pattern that the stream's path must have")
    parser.add_argument("--no-fit", action="store_true", help="only evaluate at NONMEM's estimates")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure, not arguments.no_fit)
        return
    show(HEADER)
    runs = []
    for folder in arguments.folders:
        for stream in sorted(path for path in folder.rglob("*") if path.suffix.lower() in STREAMS):
            if re.search(arguments.only, str(stream)):
                runs.append(in_own_process(stream, arguments))
                show(line(f"{stream.parent.name[:12]}/{stream.name.removeprefix('Executable_')[:33]}", runs[-1]))
    summary(runs)


if __name__ == "__main__":
    main()
