"""Images in users' files, and the generated images."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy import ndimage

from components.data import images
from components.data.file import File
from components.data.fingerprint import fingerprint
from components.data.generated.images import Counting, Grounding, Jigsaw
from components.data.hub import Hub
from components.data.images import as_cell, checked_image, decoded, size_of, thumbnail_url
from components.errors import DataError
from tests.pictures import noise, picture

WHOLE = {"validation_size": 0, "test_size": 0}
A, B = picture(0), picture(1)


@pytest.fixture
def read(project):
    (folder := project / "set" / "img").mkdir(parents=True)
    (folder / "a.png").write_bytes(A.source)
    (folder / "b.png").write_bytes(B.source)

    def read(*rows, name="rows.jsonl", **settings):
        file = Path("set", name)
        if name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(list(rows)), file)
        else:
            file.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
        return File(str(file), **WHOLE, **settings).load().train

    return read


def row(**more):
    return {"prompt": "What?", "answer": "1"} | more


def chat(*parts):
    return [{"role": "user", "content": [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]}]


def encoded(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (row(images=["img/a.png", "img\\b.png"]), "rows.jsonl"),
        (row(Image=[as_cell(A), {"path": "img/b.png"}]), "rows.jsonl"),
        (row(images=[A.source, B.source]), "rows.parquet"),
        (row(images=[{"bytes": A.source, "path": "gone.png"}, {"bytes": None, "path": "img/b.png"}]), "rows.parquet"),
        ("prompt,answer,images\nWhat?,1,\"['img/a.png', 'img/b.png']\"", "rows.csv"),
    ],
)
def test_every_way_to_give_images_makes_the_same_task(read, values, name):
    (task,), (plain,) = read(values, name=name), read(row(images=["img/a.png", "img/b.png"]))
    assert (task.images, task.prompt, task.columns, task.id) == ((A, B), "What?", {}, plain.id)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_image_parts_become_marks_in_readable_text(read, name):
    prompt = chat("Is ", {"type": "image_url", "image_url": {"url": as_cell(B)}}, " like ", {"type": "image"}, "?")
    (task,) = read(row(prompt=prompt, image="img/a.png"), name=name)
    assert (task.prompt_text, task.images) == ("user: Is <image> like <image>?", (B, A))


def test_a_pair_in_parts_is_read(read):
    replies = {name: [{"role": "assistant", "content": chat(name)[0]["content"]}] for name in ("chosen", "rejected")}
    (task,) = read({"prompt": chat({"type": "image"}, "What?"), "images": ["img/a.png"], **replies})
    assert (task.columns, task.images) == ({"chosen": "chosen", "rejected": "rejected"}, (A,))


def test_hub_data_has_its_images(monkeypatch):
    import datasets

    rows = datasets.Dataset.from_list([row(image={"bytes": A.source, "path": None})])
    monkeypatch.setattr(Hub, "_download", lambda self: {"train": rows.cast_column("image", datasets.Image())})
    assert Hub("some/set", **WHOLE).load().train[0].images == (A,)


def test_ids_and_fingerprints_follow_the_content_and_not_the_name(read):
    first, other, blank = read(row(image="img/a.png"), row(image="img/b.png"), row(image=""))
    assert (len({first.id, other.id, blank.id}), blank.images) == (3, ())
    Path("set/img/b.png").replace("set/img/a.png")
    (renamed,) = read(row(image="img/a.png"))
    assert renamed.id == other.id
    assert fingerprint([first]) != fingerprint([renamed]) == fingerprint([other])
    with pytest.raises(DataError, match=r"a\.png has changed or gone"):
        decoded(first.images[0])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (row(image="img/c.png"), "the image 'img/c.png' is missing"),
        (row(image="img"), "the image 'img' is missing"),
        (row(image="rows.jsonl"), "the image 'rows.jsonl' is in none of the formats"),
        (row(image="cut.jpg"), "the image 'cut.jpg' is damaged"),
        (row(image="huge.png"), "the image 'huge.png' has more than"),
        (row(image="https://example.invalid/a.png"), "the image .* is a URL, and Baton never fetches"),
        (row(image="data:image/png;base64,A"), "the image is a data: URL that is not valid"),
        (row(image=7), "the image is 7"),
        (row(prompt="<image><image>", image="img/a.png"), "the prompt has places for 2 .* lists 1"),
        (row(prompt=chat({"type": "video"})), "the prompt has a part of the type 'video'"),
    ],
)
def test_a_bad_image_is_named_by_file_and_row(read, monkeypatch, values, words):
    monkeypatch.setattr(images, "MOST_PIXELS", 5000)
    Path("set/cut.jpg").write_bytes(encoded(noise(0, (64, 64)), "JPEG")[:-500])
    noise(0, (100, 51)).save("set/huge.png")
    with pytest.raises(DataError, match=f"rows.jsonl, line 2: {words}"):
        read(row(image="img/a.png"), values)
    assert [task.images for task in read(row(image="img/a.png"), values, bad_rows="skip")] == [(A,)]


def test_an_image_column_may_hold_something_else(read):
    with pytest.raises(DataError, match=r"data\.image_column=none"):
        read(row(image="python:3.11"))
    assert read(row(image="python:3.11"), image_column="none")[0].columns == {"image": "python:3.11"}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_photo_is_turned_upright(kind):
    (exif := Image.Exif())[0x0112] = 6  # A quarter turn clockwise, which takes the left to the top.
    image = Image.new("RGB", (32, 16), "white")
    image.paste("black", (0, 0, 16, 16))
    photo = checked_image(encoded(image, kind, exif=exif))
    assert size_of(photo) == decoded(photo).size == (16, 32)
    assert [decoded(photo).getpixel((8, down))[0] // 128 for down in (2, 29)] == [0, 1]


@pytest.mark.parametrize(
    ("mode", "stored", "seen"), [("RGBA", (0, 0, 0, 0), 255), ("LA", (0, 51), 204), ("I;16", 25700, 100)]
)
def test_transparency_is_white_and_deep_grey_is_scaled(mode, stored, seen):
    assert decoded(checked_image(encoded(Image.new(mode, (2, 2), stored), "PNG"))).getpixel((0, 0)) == (seen,) * 3


def test_a_thumbnail_is_small():
    kind, _, content = thumbnail_url(picture(0, (800, 400))).partition(",")
    assert (kind, Image.open(io.BytesIO(base64.b64decode(content))).size) == ("data:image/jpeg;base64", (192, 96))


def pixels(source):
    return [(task, np.asarray(decoded(task.images[0]))) for task in source.load().train]


def test_the_dots_are_as_many_as_the_answer_says():
    for task, image in pixels(Counting(20, most=16, **WHOLE)):
        assert ndimage.label((image < 255).any(axis=2))[1] == int(task.answer)


def test_the_box_is_tight_around_the_named_colour():
    for task, image in pixels(Grounding(20, shapes=4, **WHOLE)):
        colour = Image.new("RGB", (1, 1), task.prompt.split(" of the ")[1].split()[0]).getpixel((0, 0))
        down, across = np.nonzero((image == colour).all(axis=2))
        assert json.loads(task.answer) == [across.min(), down.min(), across.max() + 1, down.max() + 1]


def test_the_answer_puts_the_sky_back_in_order():
    for task, image in pixels(Jigsaw(20, rows=4, columns=1, **WHOLE)):
        whole = np.concatenate([np.split(image, 4)[int(digit) - 1] for digit in task.answer])
        assert (np.diff(whole[:, 0, 0].astype(int)) >= 0).all()
