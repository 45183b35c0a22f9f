"""What a user does at the window. `test_window.py` runs these."""

import sys
import threading
import time

import napari
import npe2
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from qtpy.compat import isalive
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QWidget

import torchtex
from tests.scenes import disc, grain
from tests.sources import ROOT
from torchtex.cli import main
from torchtex.painting.panel import Panel, open_window
from torchtex.painting.studio import Button, Studio

TRUTH = 1 + disc().numpy()

(plugins := npe2.PluginManager.instance()).discover()
if "torchtex" not in plugins:  # as in a checkout that is not installed
    plugins.register(npe2.PluginManifest.from_file(ROOT / "torchtex/painting/napari.yaml"))


def texture(truth=TRUTH):
    return (255 * grain(torch.from_numpy(truth - 1))[0]).byte().numpy()


class User:
    def __init__(self, panel, answers):
        self.panel, self.studio, self.answers = panel, panel.studio, answers
        self.viewer, self.layers = panel.studio.viewer, panel.studio.viewer.layers
        self.wait()

    @property
    def closed(self):
        return not (isalive(self.studio.window) and self.studio.window.isVisible())

    @property
    def message(self):
        return self.panel.message.text()

    def wait(self):
        calm, deadline = 0, time.monotonic() + 300
        while calm < 3:
            assert time.monotonic() < deadline
            QApplication.processEvents()
            time.sleep(0.01)
            calm = 0 if self.studio.busy else calm + 1

    def press(self, button, *answers):
        self.answers += answers
        self.panel.buttons[button].click()
        self.wait()
        assert not self.answers

    def choose(self, value):
        table = self.panel.classes
        cell = table.visualItemRect(table.item(table.values.index(value), 0))
        QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=cell.center())

    def paint(self, value, *page):
        self.choose(value)
        strokes = self.layers["strokes"]
        lines = (
            [(y, range(6, 90, 3)) for y in (8, 88)]
            if value == 1
            else [(y, range(32, 64, 3)) for y in (36, 58)]
        )
        for y, columns in lines:
            with strokes.block_history():
                for x in columns:
                    strokes.paint((*page, y, x), strokes.selected_label)

    def right(self, truth=TRUTH):
        self.wait()
        return (self.layers["labels"].data == truth).mean()

    def close(self, *answers):
        """Whether the window did."""
        self.answers += answers
        self.studio.window.close()
        self.wait()
        assert not self.answers
        return self.closed


@pytest.fixture
def user(monkeypatch):
    """Dialogs take their answers from a list. An exception in a Qt callback fails the test."""
    answers, crashes, users = [], [], []
    for name in "ask", "ask_folder":
        monkeypatch.setattr(Studio, name, lambda *_: answers.pop(0))

    def at(panel):
        monkeypatch.setattr(sys, "excepthook", lambda _, error, __: crashes.append(error))
        users.append(User(panel, answers))
        return users[-1]

    yield at
    for one in users:
        answers[:] = [Button.Discard]
        if not one.closed:
            one.viewer.close()
    for error in crashes:
        raise error


@pytest.fixture
def images(tmp_path):
    (folder := tmp_path / "images").mkdir()
    for name in "a", "b":
        Image.fromarray(texture()).save(folder / f"{name}.png")
    return folder


def test_paint_save_close_reopen_and_segment_a_folder(user, images, tmp_path):
    you = user(open_window([images]))
    assert "paint a stroke" in you.message
    you.paint(1)
    assert you.right(0) == 1
    assert "Only one class" in you.message
    you.panel.pictures.activated.emit(1)
    you.wait()
    you.layers["strokes"].undo()  # which must not reach the first image
    you.paint(2)
    assert you.right() > 0.8
    you.panel.classes.item(1, 0).setText("disc")
    assert 15 < int(you.panel.classes.item(1, 1).text().rstrip("%")) < 45

    (tmp_path / "file").touch()
    assert not you.close(Button.Cancel)
    assert not you.close(Button.Save, tmp_path / "file" / "saved")
    assert "Not saved" in you.message
    seen, saved = you.layers["labels"].data.copy(), tmp_path / "saved"
    assert you.close(Button.Save, saved)

    assert main(f"segment {images} --model {saved}/model.safetensors -o {tmp_path}/out".split()) == 0
    np.testing.assert_array_equal(torchtex.read_mask(tmp_path / "out/b.png"), seen)
    assert "disc" in (tmp_path / "out/areas.csv").read_text()
    assert main(f"fit --images {images} --masks {saved}/masks -o {tmp_path}/model".split()) == 0
    assert torchtex.load(tmp_path / "model").values.tolist() == [1, 2]

    you = user(open_window([saved]))
    assert you.right() > 0.8
    assert you.panel.classes.item(1, 0).text() == "disc"
    you.answers += [images, tmp_path / "stopped"]
    you.panel.buttons["Run on a folder…"].click()
    assert you.panel.bar.isVisible()
    you.press("Stop")
    assert "Stopped" in you.message
    (images / "c.png").write_bytes(b"damaged")
    you.press("Run on a folder…", images, tmp_path / "stopped")
    assert "labels of 2 images" in you.message
    assert "c.png" in you.message
    assert (torchtex.read_mask(tmp_path / "stopped/b.png").numpy() == TRUTH).mean() > 0.8
    assert you.close()


def test_the_sample_from_the_menu(user):
    viewer = napari.Viewer()
    dock, panel = viewer.window.add_plugin_dock_widget("torchtex", "Paint and segment")
    you = user(panel)
    assert np.unique(you.layers["labels"].data).tolist() == [1, 2, 3]
    drawn = viewer.screenshot(flash=False)
    you.layers["labels"].refresh()
    np.testing.assert_array_equal(viewer.screenshot(flash=False), drawn)  # the screen has the fresh labels

    panel.switches["unsure"].click()
    assert you.layers["unsure"].visible
    assert 0 < (you.layers["unsure"].data > 0).mean() < 0.5
    you.press("Where should I paint?")
    assert "paint here" in you.layers
    you.press("Add")
    canvas = next(one for one in you.studio.window.findChildren(QWidget) if "Canvas" in type(one).__name__)
    middle = canvas.rect().center()
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=middle)
    QTest.mouseMove(canvas, middle + QPoint(40, 10))
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=middle + QPoint(40, 10))
    assert you.right(4) > 0
    assert "paint here" not in you.layers
    you.layers["strokes"].undo()
    assert you.right(4) == 0
    you.choose(3)
    you.press("Remove", Button.Yes)
    assert np.unique(you.layers["labels"].data).tolist() == [1, 2]

    viewer.window.remove_dock_widget(dock)
    assert not you.close(Button.Cancel)
    assert viewer.window.add_plugin_dock_widget("torchtex", "Paint and segment")[1].studio is you.studio


def test_layers_deleted_or_changed_during_a_fit(user, monkeypatch):
    viewer = napari.Viewer()
    image = viewer.add_image(texture())
    viewer.window.add_dock_widget(panel := Panel(viewer))
    you, started, release, update = user(panel), threading.Event(), threading.Event(), torchtex.Trainer.update

    def held(*arguments, **options):
        started.set()
        release.wait()
        return update(*arguments, **options)

    monkeypatch.setattr(torchtex.Trainer, "update", held)
    try:
        you.paint(1)
        you.paint(2)
        assert started.wait(60)
        strokes = you.layers["strokes"].data.copy()
        for name in "strokes", "labels":
            you.layers.remove(name)
        assert "strokes are safe" in you.message
        image.data = texture(np.roll(TRUTH, 9, 1))
        assert "has changed" in you.message
    finally:
        release.set()
    you.choose(1)
    np.testing.assert_array_equal(you.layers["strokes"].data, strokes)
    assert you.right(np.roll(TRUTH, 9, 1)) > you.right()
    image.data = np.zeros((5, 5))
    assert "changed in size" in you.message
    you.layers.clear()
    you.choose(1)
    assert you.right(np.roll(TRUTH, 9, 1)) > 0.75
    assert len(you.layers) == 4


def test_a_volume_is_painted_on_its_slices(user, tmp_path):
    truth = np.stack([TRUTH] * 4)
    spacing = {"axes": "ZYX", "spacing": 2.0, "unit": "um"}
    volume = np.stack([texture() for _ in truth])
    tifffile.imwrite(
        path := tmp_path / "volume.tif", volume, imagej=True, resolution=(2, 2), metadata=spacing
    )
    you = user(open_window([path]))
    you.paint(1, 0)
    you.paint(2, 2)
    assert you.right(truth) > 0.8
    you.press("Where should I paint?")
    assert you.viewer.dims.current_step[0] == you.layers["paint here"].data[0, 0]
    you.press("Label in 3-D")
    you.press("Save", tmp_path / "saved")
    model = torchtex.load(tmp_path / "saved/model.safetensors")
    assert model.spacing == (2, 0.5, 0.5)
    assert you.right(model(volume[None, None])[0].numpy()) == 1
    assert you.right(truth) > 0.8
