import shutil
from pathlib import Path


def test_failures_are_counted(run, map_path, scene):
    shutil.copytree(scene / "queries", "queries")
    Path("queries/images/query_002.jpg").unlink()
    [totals] = run("evaluate", map_path, "queries", "--json").replies
    assert [totals[k] for k in ("queries", "answered", "wrong", "unreadable")] == [6, 5, 0, 1]
    assert totals["median_cm"] < 1
    assert totals["psnr_db"] > 20 and 0.5 < totals["ssim"] < 1 and 0.5 < totals["seen_share"] < 1
    text = run("evaluate", map_path, "queries").out
    assert "query_002.jpg  error" in text
    assert "5 of 6" in text


def test_a_folder_without_truth_is_refused(run, map_path):
    assert run("evaluate", map_path, ".").refused("truth.txt")
