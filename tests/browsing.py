"""The viewer in headless Chromium, for its tests and for scripts/screenshot.py."""

import shutil
import threading
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect, sync_playwright
from viser.transforms import SO3

from voxcube.viewer import serving
from voxcube.viewer.page import Page

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
PATIENCE = 120_000  # milliseconds; without a GPU, and beside other tests, a page is slow
expect.set_options(timeout=PATIENCE)


@contextmanager
def served(editor):
    page = Page(serving.start("127.0.0.1", 0), editor)
    thread = threading.Thread(target=page.run, daemon=True)
    thread.start()
    try:
        yield page
    finally:
        page.close()
        thread.join()


class Visitor:
    """Uses the page as a person does. `page` is the server's side, and `tab` the browser's."""

    def __init__(self, page, tab):
        self.page, self.tab = page, tab
        self.status, self.alert = tab.get_by_role("status"), tab.get_by_role("alert").first

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def choose(self, name):
        """One of a row of buttons."""
        self.press(name)
        expect(self.tab.get_by_role("button", name=f"● {name}")).to_be_visible()

    def select(self, label, option):
        self.tab.get_by_label(label).first.click()
        self.tab.get_by_role("option", name=option, exact=True).click()

    def type(self, label, text):
        self.tab.locator(f"xpath=//label[.='{label}']/following::input[1]").fill(text)

    def sees(self, text):
        expect(self.status).to_contain_text(text)

    @property
    def camera(self):
        return next(iter(self.page.server.get_clients().values())).camera

    def pixel(self, point):
        """Where a point in the shape's units is on the screen."""
        camera, canvas = self.camera, self.tab.locator("canvas").first.bounding_box()
        x, y, z = (self.page.stage.placed(point) - camera.position) @ SO3(camera.wxyz).as_matrix()
        focal = canvas["height"] / 2 / np.tan(camera.fov / 2)
        return canvas["x"] + canvas["width"] / 2 + focal * x / z, canvas["y"] + canvas["height"] / 2 + focal * y / z

    def click(self, point):
        self.tab.mouse.click(*self.pixel(point))

    def shift_drag(self, start, end):
        self.tab.keyboard.down("Shift")
        self.tab.mouse.move(*start)
        self.tab.mouse.down()
        self.tab.mouse.move(*end, steps=2)
        self.tab.mouse.up()
        self.tab.keyboard.up("Shift")

    def download(self, folder):
        with self.tab.expect_download() as event:
            self.press("Download")
        event.value.save_as(path := folder / event.value.suggested_filename)
        return path


@contextmanager
def visiting(editor, width=800, height=900):
    with served(editor) as page, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--enable-unsafe-swiftshader"])
        tab = browser.new_page(viewport={"width": width, "height": height})
        tab.set_default_timeout(PATIENCE)
        tab.goto(f"http://127.0.0.1:{page.server.get_port()}")
        tab.add_style_tag(content=".mantine-Notifications-root { display: none }")  # that there is no GPU
        yield Visitor(page, tab)
        browser.close()
