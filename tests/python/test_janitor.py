"""The janitor, which removes a folder after the process that it belongs to."""

import subprocess
import sys

from harness import ROOT
from leftovers import wait_until

#: Its child goes on adding files for a moment, as an engine can.
OWNER = """
import os, sys, time
from cudaext import janitor
os.chdir(sys.argv[1])
for n in range(2000):
    open(str(n), "w").close()
if os.fork():
    janitor.start(sys.argv[1])
    os._exit(0)
end = time.monotonic() + 0.4
while time.monotonic() < end:
    open(str(time.monotonic()), "w").close()
"""


def test_a_folder_goes_although_files_are_still_being_added(tmp_path):
    (folder := tmp_path / "a földer").mkdir()
    env = {"PYTHONPATH": ROOT / "python"}
    subprocess.run([sys.executable, "-c", OWNER, folder], env=env, check=True, capture_output=True)
    assert wait_until(lambda: not folder.exists())
