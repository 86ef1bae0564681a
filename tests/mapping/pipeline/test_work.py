import numpy as np
import pytest

from wheresplat import InputError
from wheresplat.maps.container import Container
from wheresplat_mapping.pipeline.work import Work

RESULT = Container({}, {"rows": np.arange(12).reshape(3, 4).T, "none": np.empty((0, 3), "f2")})


def test_a_stage_is_reused_unless_it_was_cut_short(tmp_path):
    def reused():
        work = Work(tmp_path / "work", [])
        found = work.stage("first", 1, lambda: RESULT)
        np.testing.assert_array_equal(found.arrays["rows"], RESULT.arrays["rows"])
        return work.reused

    assert [reused(), reused()] == [[], ["first"]]
    path, plain = tmp_path / "work/first.stage", tmp_path / "plain"
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.write_bytes(path.read_bytes()[:-1])
    assert [reused(), reused()] == [[], ["first"]]


def test_a_stage_that_cannot_be_written_names_the_file(tmp_path):
    (tmp_path / "first.stage").mkdir()
    with pytest.raises(InputError, match=r"cannot write .*first\.stage"):
        Work(tmp_path, []).stage("first", 1, lambda: RESULT)
