"""Paths, messages and the environment."""

import os
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


class Problem(Exception):
    """An error whose text is all that the user needs."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def shared_folder(function: str) -> Path:
    """Asks the test scripts where they keep things: cache_folder or work_folder."""
    script = ["bash", "-c", '. "$1" && "$2"', "compare", str(SOURCE / "test/lib/common.sh")]
    return Path(subprocess.check_output([*script, function], text=True).rstrip("\n"))


def plain_environment() -> dict[str, str]:
    """Without the user's Open MPI settings, and so without those of env.sh."""
    settings = ("OMPI_", "OPAL_", "PMIX_", "PRTE_", "UCX_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    return kept | {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def size_text(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{size / unit:g} {name}"
    return f"{size} B"
