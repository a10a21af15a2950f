"""The displays in headless Chromium, alone and in JupyterLab. `make test-browser` runs this file.

Each test fails on a console error, and leaves screenshots in the folder that SCREENSHOTS names.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright
from support import ROOT, snapshot_of

import pyloop
from pyloop import Promise, mark, next_tick, set_immediate, set_timeout
from pyloop.notebook import trace_html, trace_page
from pyloop.testing import explore, spend

pytestmark = pytest.mark.timeout(600)
expect.set_options(timeout=60_000)

STEPPER = "[data-pyloop-trace]"
MARKUP = "</script><img src=x onerror=console.error(1)> $x$"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def theme():
    return "light"


@pytest.fixture
def page(browser, theme):
    errors = []
    size = {"width": 1100, "height": 900}
    with browser.new_context(viewport=size, color_scheme=theme, device_scale_factor=2) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        yield page
    assert errors == []


@pytest.fixture
def shoot(tmp_path):
    def shoot(target, name):
        folder = Path(os.environ.get("SCREENSHOTS", tmp_path))
        target.screenshot(path=folder / f"{name}.png")

    return shoot


@pytest.fixture
def show(page, tmp_path):
    """Open HTML as a file, with no network, and return its steppers."""

    def show(html):
        path = tmp_path / "page.html"
        path.write_text(html, "utf-8")
        page.context.set_offline(True)
        page.goto(path.as_uri())
        steppers = page.locator(STEPPER).all()
        for stepper in steppers:
            expect(stepper.locator("#counter")).to_contain_text("/")
        return steppers

    return show


def aside(function, *args):
    """Playwright runs an event loop in this thread, so pyloop gets another."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *args).result()


def record(script, virtual_time=True):
    def run():
        with pyloop.trace() as trace:
            pyloop.run_script(script, virtual_time=virtual_time)
        return trace

    return aside(run)


def state(stepper):
    """The lit phase, the queues that hold anything, and the output."""
    return stepper.locator(".stepper").evaluate("""frame => {
        const texts = (within, selector) =>
            [...within.querySelectorAll(selector)].map((each) => each.textContent);
        const queues = [...frame.querySelectorAll(".queue")]
            .map((queue) => [queue.dataset.queue, texts(queue, ".job")])
            .filter(([name, jobs]) => jobs.length && name !== "running");
        return [texts(frame, ".lit").join(), Object.fromEntries(queues), texts(frame, ".printed")];
    }""")


def position(stepper):
    return int(stepper.locator("#slider").input_value())


def quiz():
    set_timeout(mark, 20, "late")
    set_timeout(mark, 10, "early")
    set_immediate(mark, "immediate")
    Promise.resolve().then(lambda _: mark("promise"))
    next_tick(mark, "tick")


def test_stepping_with_buttons_keys_and_the_slider(page, show):
    stepper, other = show(trace_page(record(quiz)) + trace_html(record(quiz)))
    assert state(stepper) == ["main", {}, []]
    for _ in range(5):
        stepper.locator("#next").click()
    timers = {"timer": ['"early"', '"late"']}
    waiting = {"tick": ['"tick"'], "microtask": ['"promise"'], "immediate": ['"immediate"']}
    assert state(stepper) == ["main", waiting | timers, []]
    expect(stepper.locator(".line.now")).to_contain_text('next_tick(mark, "tick")')
    for _ in range(3):
        page.keyboard.press("Shift+ArrowRight")
    assert state(stepper) == ["check", timers, ["tick", "promise"]]
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert state(stepper) == ["poll", timers, ["tick", "promise", "immediate"]]
    expect(stepper.locator("#story")).to_contain_text("waits in poll for 10 ms")
    page.keyboard.press("End")
    assert state(stepper) == ["", {}, ["tick", "promise", "immediate", "early", "late"]]
    stepper.locator("#back").click()
    assert state(stepper)[0] == "timers"
    stepper.locator("#slider").fill("1")
    assert state(stepper) == ["main", {"timer": ['"late"']}, []]
    stepper.locator("#play").click()
    expect(stepper.locator("#output")).to_contain_text("tick")
    assert position(other) == 0


def test_labels_names_and_source_stay_text(page, show):
    def callback():
        mark(MARKUP)  # <img src=x>

    callback.__qualname__ = MARKUP
    [stepper] = show(trace_page(record(lambda: next_tick(callback))))
    stepper.locator("#slider").fill("3")
    assert state(stepper)[2] == [MARKUP]
    expect(stepper.locator("#story")).to_contain_text(f"{MARKUP} outputs {MARKUP}")
    expect(stepper.locator(".line.now")).to_contain_text("# <img src=x>")
    expect(stepper.locator(".stepper img")).to_have_count(0)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_stall_stands_out_and_the_timeline_zooms(page, show, shoot, theme):
    def parse():
        spend(0.3)

    def script():
        for beat in range(1, 40):
            set_timeout(spend, beat * 25, 0.002)
        set_timeout(set_immediate, 310, parse)

    [stepper] = show(trace_page(record(script)))
    expect(stepper.locator("#labels .stall")).to_have_text("stall: 300 ms in parse")
    expect(stepper.locator("#story")).to_contain_text("holds the loop for 300 ms")
    shoot(stepper, f"stall-{theme}")
    stall = position(stepper)
    stepper.locator("#first").click()
    box = stepper.locator("#plot").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + 10
    page.mouse.click(x, y)
    assert position(stepper) == stall
    page.mouse.down()
    page.mouse.move(x + 20, y)
    page.mouse.up()
    expect(stepper.locator("#labels .tick").first).to_have_text(re.compile(r"[45]\d\d ms"))
    stepper.locator("#zoom-out").click()
    expect(stepper.locator("#labels .tick").first).to_have_text("0 ms")
    page.set_viewport_size({"width": 480, "height": 900})
    shoot(stepper, f"narrow-{theme}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 480


def test_a_hundred_thousand_events(page, show):
    def script():
        for number in range(100_000):
            set_immediate(mark, str(number))

    [stepper] = show(trace_page(record(script, virtual_time=False)))
    stepper.locator("#slider").fill("200000")
    phase, queues, output = state(stepper)
    assert (phase, output[0], output[-1]) == ("check", "49,800 earlier", "49999")
    assert queues["immediate"][0] == '"50000"'
    expect(stepper.locator("[data-queue=immediate]")).to_contain_text("+49,997")
    assert stepper.locator("*").count() < 1000


# JupyterLab.


@pytest.fixture
def lab(page, jupyter_environment, tmp_path, theme):
    """Serve a copy of the course on loopback; return a function that gives a notebook's URL."""
    root = shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    settings = tmp_path / "settings/@jupyterlab"
    for name, values in {
        "apputils-extension/themes": {"theme": f"JupyterLab {theme.title()}"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": "none"},
    }.items():
        path = settings / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    page.emulate_media(color_scheme="light")  # JupyterLab's theme must win over the system's
    token = secrets.token_hex()
    environment = os.environ | jupyter_environment
    environment |= {
        "JUPYTER_TOKEN": token,
        "JUPYTER_RUNTIME_DIR": str(tmp_path),
        "JUPYTERLAB_SETTINGS_DIR": str(settings.parent),
        "JUPYTERLAB_WORKSPACES_DIR": str(tmp_path / "workspaces"),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        *("--LabApp.extension_manager=readonly", "--LabApp.news_url=None"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with subprocess.Popen(command, cwd=root, env=environment) as server:
        try:
            record = tmp_path / f"jpserver-{server.pid}.json"
            while not (record.exists() and record.read_text().endswith("}")):
                assert server.poll() is None
                time.sleep(0.1)
            url = json.loads(record.read_text())["url"]
            yield lambda name: f"{url}doc/tree/{name}?token={token}"
            page.close()  # before it can miss its server
        finally:
            server.terminate()


def command(page, name):
    page.evaluate("name => window.jupyterapp.commands.execute(name)", name)


def open_notebook(page, url):
    page.goto(url)
    page.wait_for_function("""() =>
        window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === "idle"
    """)
    page.evaluate("window.jupyterapp.shell.collapseLeft()")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)


def test_stepping_in_jupyterlab(page, lab):
    open_notebook(page, lab("1-phases-and-queues.ipynb"))
    command(page, "notebook:run-all-cells")
    expect(page.locator(f"{STEPPER} #counter")).to_have_count(4)
    first, second, *_ = page.locator(STEPPER).all()
    first.locator("#next").click()
    for _ in range(9):
        page.keyboard.press("ArrowRight")
    queues = {"microtask": ['"microtask"'], "timer": ['"timeout"'], "immediate": ['"immediate"']}
    assert position(second) == 0
    assert state(first) == ["main", queues, ["start", "end", "tick"]]
    second.locator("#slider").fill("8")
    assert state(second)[:2] == [
        "timers",
        {
            "tick": ['"tick 1"'],
            "microtask": ["microtask:4", '"microtask 2"'],
            "timer": ['"timer 2"'],
        },
    ]


SHOWCASE = """%%pyloop --virtual-time
def on_timer():
    print("timer")
    set_immediate(print, "immediate")
    loop.call_soon(print, "call_soon")
    Promise.resolve("promise").then(print)
    next_tick(print, "tick")

loop = asyncio.get_running_loop()
set_timeout(on_timer, 10)
set_timeout(print, 50, "later")
print("script")"""


def test_all_five_queues_in_jupyterlab(page, lab, shoot, tmp_path):
    """Its screenshot is docs/stepper.png."""
    notebook = nbformat.read(tmp_path / "notebooks/1-phases-and-queues.ipynb", as_version=4)
    notebook.cells = [notebook.cells[1], nbformat.v4.new_code_cell(SHOWCASE)]
    nbformat.write(notebook, tmp_path / "notebooks/showcase.ipynb")
    open_notebook(page, lab("showcase.ipynb"))
    command(page, "notebook:run-all-cells")
    stepper = page.locator(STEPPER)
    for _ in range(10):
        stepper.locator("#next").click()
    queues = {"tick": "tick", "microtask": "promise", "timer": "later"}
    queues |= {"immediate": "immediate", "ready": "call_soon"}
    chips = {queue: [f'"{label}"'] for queue, label in queues.items()}
    assert state(stepper) == ["timers", chips, ["script", "timer"]]
    stepper.locator("#next").blur()
    shoot(stepper, "stepper")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_display_in_jupyterlab(page, lab, shoot, theme):
    for lesson in sorted((ROOT / "notebooks").glob("*.ipynb")):
        open_notebook(page, lab(lesson.name))
        command(page, "notebook:run-all-cells")
        expect(page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0, timeout=300_000)
        expect(page.locator("[data-mime-type='application/vnd.jupyter.error']")).to_have_count(0)
        outputs = page.locator(".jp-OutputArea .jp-RenderedHTML, .jp-RenderedImage").all()
        assert outputs
        for number, output in enumerate(outputs, 1):
            shoot(output, f"lesson-{lesson.name[0]}-{number}-{theme}")
        command(page, "docmanager:save")


def test_a_notebook_that_is_not_trusted_keeps_its_pictures(page, lab, shoot, tmp_path):
    def race():
        set_timeout(mark, 0, MARKUP)
        set_immediate(mark, "immediate")

    shown = [record(race), aside(explore, race), snapshot_of([10**8])]
    outputs = [
        nbformat.v4.new_output("display_data", {"text/html": each._repr_html_()}) for each in shown
    ]
    notebook = nbformat.read(tmp_path / "notebooks/1-phases-and-queues.ipynb", as_version=4)
    notebook.cells = [nbformat.v4.new_code_cell("", outputs=outputs)]
    nbformat.write(notebook, tmp_path / "notebooks/saved.ipynb")
    open_notebook(page, lab("saved.ipynb"))
    area = page.locator(".jp-OutputArea")
    expect(area.locator("img")).to_have_count(3)
    assert area.locator("img").evaluate_all("images => images.every((each) => each.naturalWidth)")
    expect(area.locator(".stepper")).to_have_count(0)
    expect(area.locator("table").first).to_contain_text(MARKUP)
    assert "TEMPLATE" not in area.inner_text()
    page.set_viewport_size({"width": 1100, "height": 1400})
    shoot(area, "untrusted")
