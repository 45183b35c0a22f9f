"""Several hands on one file."""

from pathlib import Path

import pytest

from torchtex.files.atomic import MARK, remove_partial_files, replacing, write_atomically


def test_a_partial_file_is_cleared_only_once_its_writer_is_gone():
    with replacing("a.png") as file:
        file.write(b"whole")
        (partial,) = Path().iterdir()
        remove_partial_files([Path("a.png")])
    assert Path("a.png").read_bytes() == b"whole"
    partial.touch()
    remove_partial_files([Path("b.png")])
    assert partial.exists()
    remove_partial_files([Path("a.png")])
    assert not partial.exists()


def test_a_file_that_somebody_saves_meanwhile_stays_but_another_runs_does_not():
    def write(meanwhile):
        with replacing("a.png") as file:
            file.write(MARK.encode())
            write_atomically("a.png", meanwhile)

    write(f"another result, {MARK}".encode())
    assert Path("a.png").read_text() == MARK
    with pytest.raises(FileExistsError, match=r"a\.png exists and torchtex did not write it"):
        write(b"corrected")
    assert [path.read_text() for path in Path().iterdir()] == ["corrected"]
