import urllib.request

from wheresplat import Localizer, NotLocalized, Reason


def test_it_names_the_back_ends_and_times_a_query(run, map_path):
    done = run("doctor", map_path, "--device", "cpu")
    rows = dict(line.split("  ", 1) for line in done.out.splitlines())
    assert done.code == 0
    assert rows["Device"].strip() == "cpu (asked for)"
    assert "faiss-cpu" in rows["Search"] and "CPU loops" in rows["Kernels"]
    assert all(rows[label].endswith("ms at 480x360") for label in ("Whole query", "Tracked frame"))


def test_it_needs_no_map_and_no_network_and_leaves_no_file(run, monkeypatch, tmp_path):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(urllib.request, "urlopen", offline)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    done = run("doctor", "--json")
    [found] = done.replies
    assert (done.code, found["passed"]) == (0, True)
    assert found["backends"]["features"]["name"] == "OpenCV"
    assert 0 < found["median_ms"]["tracking"] < found["median_ms"]["query"]
    assert not list(tmp_path.iterdir())


def test_a_failed_check_is_shown_and_exits_1(run, map_path, monkeypatch):
    refusal = NotLocalized(Reason.UNKNOWN_PLACE, "Nothing matches.")
    monkeypatch.setattr(Localizer, "localize", lambda *_, **__: refusal)
    done = run("doctor", map_path)
    assert done.code == 1
    assert "FAILED" in done.out and "Nothing matches." in done.out


def test_a_mistake_gets_one_message(run):
    assert run("doctor", "missing.wsmap").refused("missing.wsmap")
    done = run("doctor", "--device", "tpu")
    assert done.refused("unknown device") and len(done.err.splitlines()) == 1
