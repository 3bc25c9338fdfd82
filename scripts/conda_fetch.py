"""Fetch from conda-forge what neither Debian nor PyPI has, with no need for conda itself."""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.package_streaming import download_and_extract

CHANNELS = ["conda-forge"]
# For each part, its package and the files that are taken from it, without any dependency.
PARTS = {
    "headers": ("cuda-gdb 13.1.*", ["cudadebugger.h", "cudacoredump.h"]),
    "nvdisasm": ("cuda-nvdisasm 13.1.*", ["nvdisasm"]),
}


async def copy_files(spec: str, names: list[str], directory: Path) -> None:
    query = rattler.Gateway().query(CHANNELS, [rattler.Subdir.current()], [spec], recursive=False)
    records = [record for channel in await query for record in channel]
    if not records:
        sys.exit(f"conda-forge has no {spec} for this machine.")
    newest = max(records, key=lambda record: (record.version, record.build_number))
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch)
        await download_and_extract(rattler.Client(), newest.url, package, newest.sha256)
        for name in names:
            shutil.copy(next(package.rglob(name)), directory / name)


async def create_environment(specs: list[str], prefix: Path) -> None:
    records = await rattler.solve(CHANNELS, specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix.resolve(), show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*PARTS, "environment"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("specs", nargs="*", help="an environment's packages, such as gdb=18")
    arguments = parser.parse_args()
    if arguments.part == "environment":
        asyncio.run(create_environment(arguments.specs, arguments.directory))
    else:
        asyncio.run(copy_files(*PARTS[arguments.part], arguments.directory))


if __name__ == "__main__":
    main()
    os._exit(0)  # rattler's threads can crash Python while it shuts down.
