"""Folders as outputs."""

import io
import tarfile

import pytest

from hanse.agent.datamesh.archives import pack, unpack


def test_every_name_of_a_file_comes_back_and_no_symbolic_link_does(tmp_path):
    (model := tmp_path / "model" / "best").mkdir(parents=True)
    (model / "weights").write_text("0.5")
    (model / "weights").chmod(0o700)
    (model.parent / "latest").hardlink_to(model / "weights")
    (model / "outside").symlink_to(tmp_path)
    pack(model.parent, "out/model", tmp_path / "packed")
    unpack(tmp_path / "packed", root := tmp_path / "root")
    files = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if not path.is_dir()}
    assert files == {"out/model/best/weights": "0.5", "out/model/latest": "0.5"}
    assert not (root / "out/model/best/outside").exists()
    assert (root / "out/model/latest").stat().st_mode & 0o100


@pytest.mark.parametrize(
    ("name", "kind"), [("../outside", tarfile.REGTYPE), ("input/outside", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)]
)
def test_an_archive_writes_nothing_outside_its_folder(tmp_path, name, kind):
    (root := tmp_path / "root").mkdir()
    (root / "input").symlink_to(tmp_path)
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = kind, ".."
    with tarfile.open(tmp_path / "packed", "w:gz") as archive:
        archive.addfile(entry, io.BytesIO())
    with pytest.raises(tarfile.TarError):
        unpack(tmp_path / "packed", root)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["packed", "root"]
