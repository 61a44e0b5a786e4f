"""Reads a profile written with --compress-strings=no."""

from pathlib import Path


def instructions_outside(profile: Path, library: str) -> int:
    """The total, less all that was spent in and below the library whose file name has this word."""
    total = excluded = 0
    caller = callee = ""
    cost_is_a_call = False
    for line in profile.read_text(encoding="utf-8", errors="replace").splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            caller = callee = Path(value).name
        elif key == "cob":
            callee = Path(value).name
        elif key == "calls":
            cost_is_a_call = True
        elif line[:1].isdigit() or line[:1] in ("+", "-", "*"):
            cost = int((line.split() + ["0"])[1])
            if not cost_is_a_call:
                total += cost
            elif library in callee and library not in caller:
                excluded += cost
            callee, cost_is_a_call = caller, False
    return total - excluded
