import csv
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import motionrec
from motionrec.cli.main import app
from motionrec.core.errors import InputError
from motionrec.gait.recordings import Recording, VideoChecks
from motionrec.samples.steering import steer

TABLE = """file,horse,date,condition,what was done
jan.csv,Bella <b>,2024-01-10,straight,
feb.csv,Bella <b>,2024-02-10,straight,
a.csv,Bella <b>,2024-03-10,straight,
b.csv,bella <b>,10 March 2024,,baseline
block.csv,Bella <b>,2024-03-10,straight,low four-point block
left.csv,Bella <b>,2024-03-10,,
right.csv,Bella <b>,2024-03-10,right rein,
broken.c3d,Bella <b>,2024-03-10,,
max.csv,=Max,2024-03-11,,
"""


def save(path, markers):
    header = ",".join(["Time", *(f"{name}{axis}" for name in markers.names for axis in "XYZ")])
    values = np.column_stack([markers.times, 1000 * markers.positions.reshape(len(markers), -1)])
    np.savetxt(path, values, "%.4f", ",", header=header, comments="")


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, stick):
    folder = tmp_path_factory.mktemp("clinic")
    for name, size in {"jan": 1, "feb": 11, "a": 22, "b": 24, "block": 2, "max": 0}.items():
        markers = stick.markers(pelvis=(-size, 0), seconds=6)
        if name == "a":
            markers.positions[150:185, 0] = np.nan
        save(folder / f"{name}.csv", markers)
    for name, side in (("left", 1), ("right", -1)):
        save(folder / f"{name}.csv", steer(stick.markers(pelvis=(-15 * side, 0), seconds=6), 5 * side))
    (folder / "broken.c3d").write_bytes(b"not a recording")
    (folder / "notes.txt").write_text("Bring the hoof testers.")
    (folder / "visits.csv").write_text(TABLE)
    out = tmp_path_factory.mktemp("out")
    return folder, out, motionrec.exam(folder, out=out)


def test_tables(clinic):
    _, out, result = clinic
    trials = {row["file"]: row for row in rows(out / "trials.csv")}
    assert len(trials) == 9 and trials["broken.c3d"]["error"] and trials["max.csv"]["horse"] == "'=Max"
    b = trials["b.csv"]
    assert [b[name] for name in ("horse", "date", "condition", "gait", "limb")] == [
        *("Bella <b>", "2024-03-10", "straight", "trot", "LH")
    ]
    assert float(b["pelvis_min_diff_mm"]) == pytest.approx(-24, abs=0.5)
    assert (trials["left.csv"]["condition"], trials["left.csv"]["limb"]) == ("left circle", "")
    assert len(rows(out / "strides.csv")) == sum(int(row["strides"]) for row in trials.values())
    assert list(result.to_dataframe()) == list(b)
    assert len(result.plot()) == 3


def test_pools_changes_and_the_trend(clinic):
    _, out, result = clinic
    assert (result["bella <B>"].finding.limb, result["=Max"].finding.limb) == ("LH", None)
    assert [row["trials"] for row in rows(out / "findings.csv") if row["limb"]][-1] == "2"
    changes = [row for row in rows(out / "changes.csv") if row["date"] == "2024-03-10"]
    assert {(row["kind"], row["against_date"][5:], row["change"]) for row in changes} == {
        ("visit", "02-10", "larger"),
        ("visit", "01-10", "larger"),
        ("trend", "01-10", "larger"),
        ("intervention", "03-10", "smaller"),
        ("reins", "03-10", "none"),
    }


def test_the_report_in_a_browser(clinic, open_page):
    page = open_page(clinic[1] / "report.html")
    page.get_by_role("link", name="Bella <b>").click()
    owner = page.locator(".owner").inner_text()
    assert all(words in owner for words in ("10 March 2024", "left hind leg", "not a diagnosis", "more even"))
    assert "lame" not in owner and "=Max" not in page.content()
    assert page.eval_on_selector_all(".marked", "all => all.map(leg => leg.dataset.limb)") == ["LH", "LH"]
    assert 1 <= page.locator(".trace .rejected").count() <= 3
    page.evaluate("() => { window.print = () => { window.printed = true } }")
    page.get_by_role("button", name="Print").click()
    assert page.evaluate("window.printed")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) > 3
    page.get_by_label("Owner's page only").check()
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) == 1


def test_a_second_run_redoes_only_what_changed(clinic, stick, tmp_path):
    folder = shutil.copytree(clinic[0], tmp_path / "moved")
    out = shutil.copytree(clinic[1], folder / "results")
    written = {path.name: path.read_bytes() for path in out.glob("[!.]*")}
    assert motionrec.exam(folder, out=out).reused == 8
    assert {path.name: path.read_bytes() for path in out.glob("[!.]*")} == written

    before = (folder / "b.csv").stat()
    save(folder / "b.csv", stick.markers(pelvis=(-30, 0), seconds=6))
    os.utime(folder / "b.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    save(folder / "new.csv", stick.markers(head=(50, 0), seconds=6))
    (folder / "visits.csv").write_text(TABLE.replace("=Max", "Moritz"))
    result = motionrec.exam(folder, out=out)
    assert result.reused == 7 and result["new.csv"].finding.limb == "RF"
    assert sorted(out.glob("horse-*")) == sorted(result.reports)

    for path in (out / ".motionrec/exam").iterdir():
        path.write_text('{"gait": []}')
    assert motionrec.exam(folder, out=out).reused == 0


def test_another_examination_does_not_replace_this_one(clinic, stick, tmp_path):
    out = shutil.copytree(clinic[1], tmp_path / "out")
    (other := tmp_path / "other").mkdir()
    save(other / "trot.csv", stick.markers(head=(-50, 0), seconds=6))
    with pytest.raises(InputError, match="--overwrite"):
        motionrec.exam(other, out=out)
    motionrec.exam(other, out=out, overwrite=True)
    assert "left front leg" in (out / "report.html").read_text() and not list(out.glob("horse-*"))


def test_without_a_table_nothing_is_pooled_until_the_horse_is_named(clinic, tmp_path):
    for name, source in {"a": "a", "b": "b", "copy of b": "b"}.items():
        shutil.copy(clinic[0] / f"{source}.csv", tmp_path / f"{name}.csv")
    assert len(motionrec.exam(tmp_path).horses) == 3
    result = motionrec.exam(tmp_path, horse="Bella", out=tmp_path)
    assert result.reused == 0 and list(result.to_dataframe()["pooled"]) == [True, True, False]


def test_keypoints_take_the_rate_of_their_video_and_the_tables_height(stick, film, tmp_path):
    seen = stick.filmed(stick.markers(head=(50, 0), fps=25))
    header = ",".join(f"{name}_{axis}" for name in seen.names for axis in "xy")
    np.savetxt(
        tmp_path / "phone.keypoints.csv", seen.positions.reshape(len(seen), -1), "%.2f", ",", header=header
    )
    film(tmp_path / "phone.mp4")
    (tmp_path / "table.csv").write_text("video;horse;height\nphone.mp4;Bella;1,50\n")
    (row,) = motionrec.exam(tmp_path).to_dataframe().itertuples()
    assert (row.limb, row.stride_hz, row.head_min_diff_mm) == (
        "RF",
        pytest.approx(1.5, 0.01),
        pytest.approx(50, 0.15),
    )


def test_a_video_is_tracked_once_though_its_height_is_corrected(stick, film, tmp_path, monkeypatch):
    tracked = []

    def open_recording(path, options, overlay):
        tracked.append(path.name)
        film(overlay)
        seen = stick.filmed(stick.markers(head=(50, 0), fps=25))
        seen = replace(seen, names=("poll", "withers", "croup", *seen.names[3:]))
        return Recording(path, seen, video=VideoChecks(seen[list(seen.names[:3])], 1.0, None))

    monkeypatch.setattr("motionrec.workflows.exam.open_recording", open_recording)
    film(tmp_path / "phone.mp4")
    results = [motionrec.exam(tmp_path, out=tmp_path, height=height) for height in (1.5, 1.5, "120 cm")]
    first, _, last = (result.to_dataframe()["head_min_diff_mm"][0] for result in results)
    assert tracked == ["phone.mp4"] and last == pytest.approx(0.8 * first, 0.01)
    (overlay,) = re.findall('<video src="(.*?)"', (tmp_path / "report.html").read_text())
    assert (tmp_path / overlay).samefile(results[-1].trials[0].overlay)


def test_a_block_is_not_set_against_another_surface(clinic, tmp_path):
    table = f"file,horse,surface,block\n{clinic[0]}/a.csv,B,hard,\n{clinic[0]}/block.csv,B,sand,PDNB\n"
    (tmp_path / "table.csv").write_text(table)
    (contrast,) = motionrec.exam(tmp_path / "table.csv")["B"].contrasts
    assert contrast.comparison.change is None and "no baseline" in contrast.comparison.summary


def test_the_command_names_what_failed(clinic, tmp_path):
    out = shutil.copytree(clinic[1], tmp_path / "out")
    run = CliRunner().invoke(app, ["exam", str(clinic[0] / "visits.csv"), "--out", str(out)])
    assert run.exit_code == 1
    assert "broken.c3d was not measured" in run.output and "Measured 8 of 9" in run.output


def test_one_finding_from_nine_real_trots(real_data, tmp_path):
    paths = sorted(real_data.glob("horse_mocap/plain/Horse14_*trot*"))
    (tmp_path / "table.csv").write_text("file,horse\n" + "".join(f"{path},14\n" for path in paths))
    (pooled,) = motionrec.exam(tmp_path / "table.csv")["14"].visits[0].sets
    assert pooled.pool.finding.limb == "LH" and 0 < pooled.pool.limbs["LH"] < 9
