import json
import logging
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import lumberyard
from lumberyard import InputError, LocationError
from lumberyard.domains import shapes
from lumberyard.domains.shapes import Outline, ShapeIndex, layout

CIRCLE = np.exp(2j * np.pi * np.arange(200) / 200)
BOOT = np.array([0, 5, 5 + 1j, 2 + 2j, 2 + 7j, 0.5 + 6j]) / 4.5 - 0.5 - 0.75j  # with no symmetry
SAME = 0.03  # other shapes are ten times as far


def blob(random):
    waves = random.normal(0, 0.12, (6, 2)).view(complex)[:, 0]
    return CIRCLE * np.exp(np.polyval([*waves, 0], CIRCLE).real)


def scribble(random):
    """It crosses itself, so its series goes to extremes."""
    return random.standard_normal((random.integers(3, 40), 2)).view(complex)[:, 0] ** random.integers(1, 4)


def drawn(corners, side=300, mode="L", ink=255, paper=0):
    picture = Image.new(mode, (side, side), paper)
    numbered = (corners.conj() / np.abs(corners).max() * 0.45 + 0.5 + 0.5j) * side
    ImageDraw.Draw(picture).polygon([(point.real, point.imag) for point in numbered], ink)
    return picture


def brute_force(stored, query, mirror):
    """(distance, name) for every shape, nearest first."""
    sides = [query.series, query.series[::-1]] if mirror else [query.series]
    turns = np.array([np.roll(side, step, axis=0) for side in sides for step in range(len(side))], np.float64)
    distances = [np.sqrt(((turns - one.series) ** 2).sum(axis=2).mean(axis=1).min()) for one in stored.values()]
    return sorted(zip(distances, stored, strict=True))


def assert_is_brute_force(matches, expected):
    assert [match.name for match in matches] == [name for _, name in expected]
    np.testing.assert_allclose([match.distance for match in matches], [one for one, _ in expected], atol=1e-6)


@pytest.fixture(scope="module")
def boots(tmp_path_factory):
    return shapes.build(tmp_path_factory.mktemp("boots"), {"boot": drawn(BOOT), "circle": drawn(CIRCLE)})


@pytest.fixture
def folder(tmp_path, random):
    for name, corners in {"a/one.png": BOOT, "b/one.png": CIRCLE, "b/_DSC1.JPG": blob(random)}.items():
        (tmp_path / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
        drawn(corners).save(tmp_path / "pictures" / name)
    return tmp_path / "pictures"


@pytest.mark.parametrize("mirror", [False, True])
def test_shapes_in_memory_answer_as_the_engine_does(tmp_path, random, monkeypatch, mirror):
    square = Outline.along(np.array([1, 1j, -1, -1j]))
    stored = {f"shape {n}": Outline.along((blob if n % 3 else scribble)(random)) for n in range(120)}
    stored |= {"square": square, "circle": Outline.along(CIRCLE), "copy": square}
    index = shapes.build(tmp_path, stored)
    questions = [(square, 3), (stored["circle"], 1), *((Outline.along(blob(random)), k) for k in (1, 10, 999))]
    with monkeypatch.context() as patch:
        patch.setattr("lumberyard.domains.shapes.index._MOST_HELD", 0)
        engine = ShapeIndex(tmp_path)
        expected = [engine.search(query, k, mirror=mirror) for query, k in questions]
    for _ in range(6):
        index.search(square)
    with monkeypatch.context() as patch:
        patch.setattr(ShapeIndex, "_nearest", None)
        for (query, k), of_engine in zip(questions, expected, strict=True):
            matches = index.search(query, k, mirror=mirror)
            nearest = brute_force(stored, query, mirror)[:k]
            np.testing.assert_allclose([one.distance for one in matches], [one for one, _ in nearest], atol=1e-6)
            assert [(one.name, one.angle, one.mirrored) for one in matches] == [
                (one.name, one.angle, one.mirrored) for one in of_engine
            ]
        assert index.search_like("square", 1)[0].name == "copy"
    index.index.remove("square")
    assert index.search(square, 1)[0].name == "copy"


@pytest.mark.parametrize("mirror", [False, True])
def test_the_answer_is_the_brute_forces(store_type, tmp_path, random, caplog, mirror):
    stored = {f"shape {n}": Outline.along((blob if n % 3 else scribble)(random)) for n in range(300)}
    items = list(stored.items())
    index = shapes.build(store_type(tmp_path / "index"), dict(items[:250]))
    assert index.add(dict(items[240:])) == list(stored)[250:]
    index.index.remove("shape 7")
    del stored["shape 7"]
    for corners, k in (blob(random), 1), (blob(random), 10), (scribble(random), 40), (CIRCLE, 5), (blob(random), 999):
        query = Outline.along(corners)
        assert_is_brute_force(index.search(query, k, mirror=mirror), brute_force(stored, query, mirror)[:k])
    others = brute_force(stored, stored["shape 8"], mirror)[1:6]
    assert_is_brute_force(index.search_like("shape 8", 5, mirror=mirror), others)
    assert index.index.check() == []
    assert caplog.text == ""


def test_every_rotation_is_nearer_than_any_other_window(random):
    for _ in range(300):
        query, stored = Outline.along(scribble(random)), Outline.along(scribble(random))
        windows = np.lib.stride_tricks.sliding_window_view(layout.as_samples(stored), layout.WINDOW)
        distances = np.linalg.norm(windows - layout.as_pattern(query), axis=1)
        rotations = np.arange(0, layout.WINDOW + 1, layout.COLUMNS)
        assert distances[rotations].max() < np.nanmin(np.delete(distances, rotations))


def test_copies_tie_in_the_order_of_adding(tmp_path):
    index = shapes.build(tmp_path, dict.fromkeys("cab", Outline.along(BOOT)))
    assert [(one.name, one.distance) for one in index.search(Outline.along(BOOT))] == [("c", 0), ("a", 0), ("b", 0)]
    assert [one.name for one in index.search_like("b", 1, mirror=True)] == ["c"]


@pytest.mark.parametrize("is_flipped", [False, True])
def test_the_angle_turns_the_query_onto_the_match(boots, random, is_flipped):
    for angle in random.uniform(-175, 175, 5):
        query = drawn(BOOT, int(random.integers(150, 900))).rotate(-angle, Image.Resampling.BILINEAR, expand=True)
        query = ImageOps.mirror(query) if is_flipped else query
        match = boots.search(query, mirror=True)[0]
        assert (match.name, match.mirrored) == ("boot", is_flipped)
        assert match.distance < SAME
        assert match.angle == pytest.approx(angle, abs=1)
        assert (boots.search(query)[0].distance < SAME) != is_flipped


def test_a_circle_is_not_normalised_into_noise(tmp_path):
    rounds = {"circle": CIRCLE, "oval": CIRCLE + 0.2 * CIRCLE.real, "long oval": CIRCLE + CIRCLE.real}
    index = shapes.build(tmp_path, {name: drawn(corners) for name, corners in rounds.items()})
    matches = index.search(drawn(CIRCLE, 70))
    assert [match.name for match in matches] == list(rounds)
    assert matches[0].distance < SAME


def cut_out():
    picture = Image.effect_noise((300, 300), 80).convert("RGBA")
    picture.putalpha(drawn(BOOT))
    return picture


def screenshot():
    picture = drawn(BOOT, mode="RGBA", ink="black", paper="white")
    picture.paste((0, 0, 0, 0), (0, 0, 4, 4))
    return picture


def two_coloured():
    picture = drawn(BOOT, mode="RGB", ink="yellow", paper="white")
    picture.paste(drawn(BOOT, mode="RGB", ink="blue", paper="white").crop((0, 0, 300, 150)))
    return picture


def speckled():
    pixels = np.array(drawn(BOOT))
    pixels[::23, ::23] ^= 255
    pixels[200:220, 110:130] = 0
    return Image.fromarray(pixels)


SAVED = {
    "one bit.png": lambda: drawn(BOOT, mode="1"),
    "dark on light.bmp": lambda: drawn(BOOT, ink=30, paper=220),
    "labels.png": lambda: drawn(BOOT, ink=1),
    "palette.gif": lambda: drawn(BOOT, mode="RGB", ink="navy", paper="pink").quantize(),
    "equally bright.png": lambda: drawn(BOOT, mode="RGB", ink=(255, 0, 0), paper=(0, 130, 0)),
    "photo.jpg": lambda: drawn(BOOT, mode="RGB", ink="green", paper="white"),
    "large.jpg": lambda: drawn(BOOT, 2500),
    "large.png": lambda: drawn(BOOT, 2500, "1"),
    "print.jpg": lambda: drawn(BOOT, mode="RGB", ink="brown", paper="white").convert("CMYK"),
    "lossy.webp": lambda: drawn(BOOT),
    "plain.pgm": lambda: drawn(BOOT),
    "sixteen bits.png": lambda: drawn(BOOT, mode="I;16", ink=900, paper=4000),
    "float.tif": lambda: drawn(BOOT, mode="F", ink=0.2, paper=-0.1),
    "black on nothing.png": lambda: drawn(BOOT, mode="LA", ink=(0, 255), paper=(0, 0)),
    "black on nothing.gif": lambda: drawn(BOOT, mode="RGBA", ink="black", paper=(0, 0, 0, 0)),
    "opaque.tiff": lambda: drawn(BOOT, mode="RGBA", ink="black", paper="white"),
    "cropped.png": lambda: drawn(BOOT).crop(drawn(BOOT).getbbox()),
    "cut out.png": cut_out,
    "screenshot.png": screenshot,
    "two colours.png": two_coloured,
    "holes and specks.png": speckled,
    "line drawing.png": lambda: ImageOps.invert(drawn(BOOT).filter(ImageFilter.FIND_EDGES)),
}


@pytest.mark.parametrize("name", SAVED)
def test_images_as_people_save_them(boots, tmp_path, name):
    SAVED[name]().save(tmp_path / name)
    match = boots.search(tmp_path / name)[0]
    assert match.name == "boot"
    assert match.distance < SAME
    assert match.angle == pytest.approx(0, abs=1)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize(("tag", "stored"), [(6, Image.Transpose.ROTATE_90), (2, Image.Transpose.FLIP_LEFT_RIGHT)])
def test_an_image_is_seen_as_its_exif_says(boots, tmp_path, suffix, tag, stored):
    exif = Image.Exif()
    exif[0x0112] = tag
    drawn(BOOT).crop((20, 0, 280, 300)).transpose(stored).save(tmp_path / f"boot{suffix}", exif=exif)
    match = boots.search(tmp_path / f"boot{suffix}", mirror=True)[0]
    assert (match.name, match.mirrored, round(match.angle)) == ("boot", False, 0)


@pytest.mark.parametrize("ink", [0, 255])
def test_a_cropped_shape_may_hold_most_of_the_border(tmp_path, ink):
    card = Image.new("L", (200, 120), 255 - ink)
    ImageDraw.Draw(card).rounded_rectangle((0, 0, 199, 119), 25, ink)
    assert shapes.build(tmp_path, {"card": ImageOps.expand(card, 9, 255 - ink)}).search(card)[0].distance == 0


def test_arrays_of_pixels(boots):
    pixels = np.asarray(drawn(BOOT))
    for same in pixels, pixels > 0, pixels / 255, pixels[..., None], np.dstack([pixels / 255] * 3), pixels.tolist():
        assert boots.search(same)[0][:2] == ("boot", 0)


def test_what_shows_no_shape_is_refused(tmp_path, random, monkeypatch):
    drawn(BOOT).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:200])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("a,b\n1,2\n")
    for image, cause in [
        (np.zeros((50, 50)), "blank"),
        (np.ones((1, 1)), "blank"),
        (Image.new("RGBA", (50, 50)), "blank"),
        (np.pad(np.ones((3, 3)), 20), "under 8 pixels"),
        (random.standard_normal((99, 99)), "no shape stands out"),
        (np.full((9, 9), np.nan), "NaN"),
        (np.arange(9), "no picture"),
        ([[1, 2], [3]], "no picture"),
        (None, "no picture"),
        (tmp_path / "cut.png", "cut.png: .*truncated"),
        (tmp_path / "empty.png", "not a whole PNG"),
        (tmp_path / "text.png", "not a whole PNG"),
        (tmp_path / "absent.png", "No such file"),
    ]:
        with pytest.raises(InputError, match=cause):
            shapes.trace(image)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(InputError, match="over 2,000 pixels"):
        shapes.trace(tmp_path / "whole.png")


@pytest.mark.parametrize("corners", [[], [0, 1j], [0, 1, np.nan * 1j], [[0, 0], [0, 1], [1, 0]]])
def test_what_is_no_polygon_is_refused(corners):
    with pytest.raises(InputError, match="enclose no area"):
        Outline.along(np.array(corners))


def test_a_thin_stroke_has_an_outline(tmp_path):
    index = shapes.build(tmp_path, {"level": np.pad(np.ones((1, 900)), 5), "boot": drawn(BOOT)})
    match = index.search(np.eye(700))[0]
    assert (match.name, round(match.angle) % 180) == ("level", 45)
    assert match.distance < SAME


def test_a_folder_with_other_files(folder, tmp_path, caplog):
    for name in "notes.txt", "broken.png", ".hidden.png":
        (folder / name).write_text("text")
    with caplog.at_level(logging.INFO, "lumberyard"):
        index = shapes.build(tmp_path / "index", [folder, folder / "b" / ".." / "a" / "one.png"])
    assert list(index.names()) == [str(folder / name) for name in ("a/one.png", "b/_DSC1.JPG", "b/one.png")]
    assert "notes.txt" in caplog.text and "broken.png" in caplog.text and "hidden" not in caplog.text
    with pytest.raises(InputError, match=r"broken\.png"):
        shapes.build(tmp_path / "other", [folder, folder / "broken.png"])
    assert not (tmp_path / "other").exists()


def test_a_name_keeps_its_shape(tmp_path):
    index = shapes.build(tmp_path, {"boot": drawn(BOOT)})
    ShapeIndex(tmp_path).add({"circle": drawn(CIRCLE)})
    with pytest.raises(InputError, match="another shape named 'circle'"):
        index.add({"new": drawn(BOOT), "circle": drawn(BOOT)})
    assert list(index.names()) == ["boot", "circle"]
    index.index.remove("boot", "circle")
    assert len(ShapeIndex(tmp_path).search(drawn(BOOT))) == 0
    assert index.add({"circle": drawn(BOOT)}) == ["circle"]
    assert index.search(drawn(BOOT))[0][:2] == ("circle", 0)


@pytest.mark.parametrize("length", [50, layout.LENGTH, 5000])
def test_other_series_are_not_taken_for_shapes(tmp_path, random, length):
    lumberyard.build(tmp_path / "walks", {"walk": random.standard_normal(length)})
    with pytest.raises(LocationError, match="not an index of shapes"):
        ShapeIndex(tmp_path / "walks")


def test_a_series_appended_by_mistake_is_named(tmp_path, random):
    index = shapes.build(tmp_path, {"boot": drawn(BOOT)})
    index.index.append({"walk": random.standard_normal(layout.LENGTH)})
    with pytest.raises(LocationError, match="'walk' is no outline"):
        index.search(drawn(BOOT))


@pytest.mark.parametrize("k", [0, 1.5, "3"])
def test_k_is_checked(boots, k):
    with pytest.raises(InputError, match="k must be"):
        boots.search_like("boot", k)


def test_the_commands(run, folder):
    assert "Indexed 2 shapes" in run("shapes", "build", "built", "pictures/b").stderr
    assert "Added 1 new shape " in run("shapes", "add", "built", "pictures").stderr
    run("copy", "built", "index")
    run("remove", "index", "pictures/b/_DSC1.JPG")
    run("check", "index")
    shutil.rmtree(folder)

    ImageOps.mirror(drawn(BOOT).rotate(-90)).save("$query_$.png")
    search = "shapes", "search", "index", "$query_$.png", "--mirror"
    first, second = json.loads(run(*search, "--format", "json", "--sheet", "sheet.png").stdout)["matches"]
    assert first == {
        "query": "$query_$.png",
        "name": "pictures/a/one.png",
        "distance": pytest.approx(0, abs=SAME),
        "angle": pytest.approx(90, abs=1),
        "mirrored": True,
    }
    assert second["name"] == "pictures/b/one.png"
    assert (np.asarray(Image.open("sheet.png").convert("RGB")) == (0xA6, 0xC8, 0xE4)).all(axis=2).mean() > 0.05
    assert run(*search, "-k", 1).stdout.split()[6::3] == ["pictures/a/one.png", "yes"]
    rows = run(*search, "--like", "pictures/a/one.png").stdout.splitlines()
    assert rows[-1].split()[:3] == ["pictures/a/one.png", "1", "pictures/b/one.png"]

    Path("bare").mkdir()
    for arguments, message in [
        (["search", "index"], "Give an IMAGE or --like"),
        (["search", "index", "--like", "none"], "no series named 'none'"),
        (["search", "bare", "$query_$.png"], "no index"),
        ([*search[1:], "--sheet", "sheet.doc"], "Cannot write the picture"),
        (["build", "index", "$query_$.png"], "already holds an index"),
        (["build", "new", "bare"], "no image"),
    ]:
        assert message in run("shapes", *arguments, fails=True).stderr


def test_leave_one_out_on_real_silhouettes(shared_data, tmp_path, random):
    index = shapes.build(tmp_path, shared_data / "shapes")
    stored = {name: index.outline(name) for name in index.names()}
    plain = disguised = 0
    for name in stored:
        turned = Image.open(name).convert("L").rotate(random.uniform(0, 360), Image.Resampling.BILINEAR, expand=True)
        matches = index.search(ImageOps.scale(turned, 2 ** random.uniform(-1, 1)), 2, mirror=True)
        disguised += Path(next(one.name for one in matches if one.name != name)).parent == Path(name).parent
        plain += Path(index.search_like(name, 1, mirror=True)[0].name).parent == Path(name).parent
    assert len(stored) == 400
    assert plain >= 384
    assert disguised >= plain - 4
    assert_is_brute_force(matches, brute_force(stored, matches.query_outline, mirror=True)[:2])


def test_the_example(shared_data, tmp_path, monkeypatch, capsys):
    folders = [str(shared_data / "shapes" / name) for name in ("apple", "bone")]
    monkeypatch.setattr(sys, "argv", ["shapes.py", *folders, "--out", str(tmp_path / "sheet.png")])
    runpy.run_path(str(ROOT / "examples" / "shapes.py"))
    assert "For 40 of 40 shapes" in capsys.readouterr().out
    assert Image.open(tmp_path / "sheet.png").width > 1000
