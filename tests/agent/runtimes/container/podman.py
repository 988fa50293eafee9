"""A Podman with a store of its own, and an image built from this machine's busybox."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.agent.runtimes.suite import IMAGE, this_python


class Podman:
    def __init__(self, folder):
        self.env = {name: str(folder / name) for name in ("CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF")}
        # Podman's own defaults are above the hard limits of a machine whose root may not raise them.
        limits = ["nofile=4096:4096", "nproc=4096:4096"]
        volumes = [f"{place}:{place}:ro" for place in this_python()]
        (folder / "CONTAINERS_CONF").write_text(
            f"[containers]\ndefault_ulimits = {json.dumps(limits)}\nvolumes = {json.dumps(volumes)}\n"
            f'[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
            f'lock_type = "file"\ntmp_dir = "{folder}/libpod"\n'
        )
        (folder / "CONTAINERS_STORAGE_CONF").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
        )
        self._build(folder / "image")

    def _build(self, folder):
        for name in ("bin", "tmp"):
            (folder / "root" / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", folder / "root" / "bin")
        for applet in {*subprocess.check_output(["/bin/busybox", "--list"], text=True).split()} - {"busybox"}:
            (folder / "root" / "bin" / applet).symlink_to("busybox")
        path = f"/bin:{Path(sys.executable).parent}"
        lines = "FROM scratch", "COPY root /", f"ENV PATH={path}", 'ENTRYPOINT ["echo", "entry"]', 'CMD ["default"]'
        (folder / "Containerfile").write_text("\n".join(lines))
        self("build", "--network=none", "--pull=never", "--tag", IMAGE, folder)

    def __call__(self, *arguments):
        done = subprocess.run(["podman", *arguments], env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def containers(self):
        return self("ps", "--all", "--format", "{{.Names}}").split()


@contextlib.contextmanager
def podman():
    # Not pytest's folder: Podman refuses a run folder whose path is longer than 50 characters.
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        engine = Podman(Path(folder))
        try:
            yield engine
        finally:
            engine("rm", "--all", "--force", "--time", "0")
