"""examples/web, in headless Chromium."""

import functools
import http.server
import io
import shutil
import subprocess
import threading
import zipfile

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

from harness import ROOT, Builder, convert, rand, single
from harness import task_models as models
from harness.mediapipe_tasks import run_task

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("web")]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([ROOT / "examples" / "web" / "build.sh", folder], check=True)
    assert (folder / "converter.wasm").stat().st_size <= 1_500_000
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(site):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.context.on("request", lambda request: requests.append(request))
        page.goto(site)
        yield page
        assert all(r.method == "GET" and site in r.url for r in requests)


def downloaded(page):
    with page.expect_download() as started:
        page.click("#download")
    return started.value.path().read_bytes()


def test_a_model_with_external_data_and_an_open_size(page, tmp_path):
    g = Builder()
    x = g.Relu(g.Conv(g.input(MARKUP, ["N", 3, 8, 8]), rand(32, 3, 3, 3), rand(32)))
    path = tmp_path / "m.onnx"
    onnx.save(
        g.model(g.Gemm(g.Flatten(x), rand(1152, 10))).proto,
        path,
        save_as_external_data=True,
        location="w",
    )
    page.set_input_files("#files", [path])
    expect(page.locator("#errors")).to_contain_text("'w'", timeout=60_000)
    page.set_input_files("#files", [tmp_path / "w", path])
    assert downloaded(page) == convert(path).data
    expect(page.locator("#inputs")).to_contain_text(f"{MARKUP}float32[?,3,8,8]")
    expect(page.locator("#operators")).to_contain_text("1 CONV_2D")
    assert page.locator("img").count() == 0
    expect(page.locator("#status")).to_contain_text("Self-check: passed")
    page.uncheck("#selfCheck")
    expect(page.locator("#status")).to_contain_text("Self-check: skipped")
    page.check("#selfCheck")

    page.select_option("#layout", label="Channels last")
    page.select_option("#quantize", label="int4")
    last = ["--io-layout", "channels-last"]
    assert downloaded(page) == convert(path, *last, "--quantize", "int4").data
    page.select_option("#quantize", label="As they are")
    page.select_option("#target", label="TFLite Micro")
    expect(page.locator("#errors")).to_contain_text("must be known")
    page.locator("#sizes input").first.fill("2,3,8,8")
    page.keyboard.press("Tab")
    assert downloaded(page) == convert(path, *last, "--target", "micro", "-b", 2).data


def test_a_refusal_is_readable(page, tmp_path):
    onnx.save(single("Unknown", rand(2), name=MARKUP).proto, tmp_path / "m.onnx")
    page.set_input_files("#files", [tmp_path / "m.onnx"])
    expect(page.locator("#errors")).to_contain_text(f"node '{MARKUP}' (Unknown)", timeout=60_000)
    expect(page.locator("#download")).to_be_hidden()


def assert_same_task(data, expected, task, inputs):
    """The archives are those of two libraries."""
    archives = [zipfile.ZipFile(io.BytesIO(file)) for file in (data, expected)]
    ours, theirs = ({name: one.read(name) for name in one.namelist()} for one in archives)
    assert ours == theirs
    assert data.startswith(expected[: archives[1].infolist()[0].header_offset])
    assert str(run_task(data, task, inputs)) == str(run_task(expected, task, inputs))


def test_a_task_from_the_folder_of_an_export(page, tmp_path):
    case = models.text_embedder(inputs=models.BERT_INPUTS[:2])
    folder = models.save(tmp_path / "export", case, models.sentence_files())
    (folder / "onnx").mkdir()
    (folder / "model.onnx").rename(folder / "onnx" / "model.onnx")
    page.select_option("#task", label="Text embedder")
    page.set_input_files("#folder", folder)
    expect(page.locator("#additions")).to_contain_text("pooling: the mean", timeout=60_000)
    expected = convert(folder, "--task", "text-embedder").data
    assert_same_task(downloaded(page), expected, "text-embedder", ["a good cat"])
    page.select_option("#pooling", label="max")
    expect(page.locator("#additions")).to_contain_text("pooling: the maximum")


def test_a_task_from_what_the_refusals_ask_for(page, tmp_path):
    folder = models.save(tmp_path, models.image_classifier(), {"l.txt": "\ufeffa\r\nMöwe\r\nc\r\n"})
    page.select_option("#task", label="Image classifier")
    page.set_input_files("#files", [folder / "model.onnx"])
    expect(page.locator("#errors")).to_contain_text("--mean and --std", timeout=60_000)
    page.set_input_files("#labels", folder / "l.txt")
    for field, text in (("#mean", "120, 110,100"), ("#std", "60"), ("#sizes input", "1,3,32,48")):
        page.fill(field, text)
        page.keyboard.press("Tab")
    flags = ["--labels", folder / "l.txt", "--mean", "120,110,100", "--std", 60]
    flags += ["--task", "image-classifier", "--shape", "pixel_values:1,3,32,48"]
    expected = convert(folder, *flags).data
    assert_same_task(downloaded(page), expected, "image-classifier", models.pictures(1))


def test_each_detector_gives_the_commands_bytes(page, tmp_path):
    """The two are built by different compilers, which evaluate arguments in different orders."""
    page.select_option("#task", label="Object detector")
    for make in (models.yolov5, models.yolov8, models.yolo26, models.detr):
        folder = models.save(tmp_path / make.__name__, make(), **models.ultralytics())
        page.set_input_files("#folder", folder)
        expect(page.locator("#download")).to_have_text(
            f"Download {folder.name}.tflite", timeout=60_000
        )
        expected = convert(folder, "--task", "object-detector").data
        assert_same_task(downloaded(page), expected, "object-detector", models.pictures(1))
