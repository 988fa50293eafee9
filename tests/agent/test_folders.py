"""Removing what a replica left."""

import os

from hanse.agent.folders import remove


def test_links_are_removed_and_never_followed(tmp_path):
    outside, job = tmp_path / "outside", tmp_path / "job"
    for folder in (outside, job):
        folder.mkdir()
    (outside / "keep").touch()
    outside.chmod(0o500)
    (job / "folder").symlink_to(outside)
    (job / "file").symlink_to(outside / "keep")
    (tmp_path / "itself").symlink_to(outside)
    remove(job)
    remove(tmp_path / "itself")
    remove(tmp_path / "never/there")
    assert sorted(tmp_path.rglob("*")) == [outside, outside / "keep"]
    assert outside.stat().st_mode & 0o777 == 0o500


def test_a_tree_deeper_than_any_path_or_stack_and_read_only_is_removed(tmp_path):
    folder = os.open(tmp_path, os.O_RDONLY)
    for depth in range(1500):
        os.mkdir("deep", dir_fd=folder)
        inner = os.open("deep", os.O_RDONLY, dir_fd=folder)
        if depth:
            os.fchmod(folder, 0o500)
        os.close(folder)
        folder = inner
    os.close(folder)
    remove(tmp_path / "deep")
    assert not list(tmp_path.iterdir())


def test_a_tree_goes_whole_although_a_part_of_it_is_being_removed_too(tmp_path, monkeypatch):
    (tmp_path / "sandbox/replica").mkdir(parents=True)
    listdir = os.listdir

    def overtaken(folder):
        if not (names := listdir(folder)):
            (tmp_path / "sandbox/replica").rmdir()
        return names

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", overtaken)
        remove(tmp_path / "sandbox")
    assert not (tmp_path / "sandbox").exists()
