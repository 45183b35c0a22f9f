"""The controls that dock in napari's window."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QMainWindow,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from torchtex.files.folders import IMAGE_SUFFIXES
from torchtex.files.raster import Layers
from torchtex.painting.canvas import DOUBT, LABELS, STROKES
from torchtex.painting.class_table import ClassTable
from torchtex.painting.studio import Studio

RECIPES = {"default": "default: quick", "deep": "deep: adds a pretrained network"}
ADVICE = "Click a class, and paint where it is missed. Hold the space bar to move the image."
WIDTH, MESSAGE_LINES = 300, 5

_studios: dict[int, Studio] = {}  # by their viewers' identities


class Panel(QWidget):
    """With `begin`, a viewer that has had no panel starts on its own image, or on the sample."""

    def __init__(self, napari_viewer: "napari.Viewer", begin: bool = True) -> None:
        super().__init__()
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)  # napari's menu passes a proxy
        if fresh := id(viewer) not in _studios:
            _studios[id(viewer)] = Studio(viewer)
        self.studio = studio = _studios[id(viewer)]
        self.buttons: dict[str, QPushButton] = {}

        self.message = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.message.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.message.setMinimumSize(WIDTH, MESSAGE_LINES * self.fontMetrics().lineSpacing())
        self.pictures = QComboBox(
            toolTip="The image that is shown. One model learns from the strokes on all."
        )
        self.pictures.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.pictures.activated.connect(self._show)
        self.classes = ClassTable(studio)
        self.switches = {LABELS: QCheckBox("Show labels"), DOUBT: QCheckBox("Show where unsure")}
        for name, switch in self.switches.items():
            switch.clicked.connect(lambda on, name=name: self._switch(name, on))
        self.recipe = QComboBox()
        self.recipe.addItems(list(RECIPES.values()))
        self.recipe.activated.connect(lambda index: studio.choose_recipe(list(RECIPES)[index]))
        self.bar = QProgressBar()

        button, layout = self._button, QVBoxLayout(self)
        use_layers = "Paint on layers that are open in napari. Several become the channels of one image."
        in_depth = "Fit a model that also looks at neighbouring slices, and label the whole volume with it."
        rows: list[list[QWidget]] = [
            [_heading("Images")],
            [self.pictures],
            [
                button("Add images…", self._add_images),
                button("Use selected layers", self._use_layers, use_layers),
            ],
            [_heading("Classes")],
            [self.classes],
            [
                button("Add", studio.add_class),
                button("Rename", self.classes.rename),
                button("Colour…", self.classes.recolour),
                button("Remove", self.classes.remove),
            ],
            [self.message],
            [_heading("Model")],
            list(self.switches.values()),
            [button("Where should I paint?", studio.suggest, "Go to where a stroke would help most.")],
            [self.recipe, QLabel(f"on the {'CPU' if studio.labeller.device.type == 'cpu' else 'GPU'}")],
            [button("Label in 3-D", studio.fit_volumes, in_depth)],
            [_heading("Strokes and model")],
            [button("Save", studio.save), button("Save as…", self._save_as), button("Open…", self._reopen)],
            [button("Run on a folder…", self._run, "Label every image in a folder with this model.")],
            [self.bar, button("Stop", studio.stop_run)],
        ]
        for row in rows:
            layout.addLayout(line := QHBoxLayout(), stretch=self.classes in row)
            for widget in row:
                line.addWidget(widget, stretch=widget in (self.recipe, self.bar))

        self._watched: list[Any] = []
        studio.changed.connect(self.refresh)
        self.refresh()
        if fresh and begin:
            studio.begin()

    def refresh(self, _: object = None) -> None:
        studio, project, layers = self.studio, self.studio.project, self.studio.canvas.layers
        message = "\n".join(filter(None, [studio.notice, studio.status]))
        self.message.setText(message or ADVICE * bool(studio.model))
        names = [picture.name for picture in project.pictures]
        if names != [self.pictures.itemText(index) for index in range(self.pictures.count())]:
            self.pictures.clear()
            self.pictures.addItems(names)
        if studio.picture in project.pictures:
            self.pictures.setCurrentIndex(project.pictures.index(studio.picture))
        self.recipe.setCurrentText(RECIPES.get(project.recipe, ""))
        self.classes.refresh()
        for name, switch in self.switches.items():
            switch.setChecked(name in layers and layers[name].visible)
        if list(layers.values()) != self._watched:
            self._watched = list(layers.values())
            for name, layer in layers.items():
                (layer.events.selected_label if name == STROKES else layer.events.visible).connect(
                    self.refresh
                )

        fitted, running = bool(studio.model and studio.model.classes > 1), studio.share_run is not None
        for name in "Where should I paint?", "Label in 3-D", "Run on a folder…":
            self.buttons[name].setEnabled(fitted and not (running and name.startswith("Run")))
        for name in "Save", "Save as…":
            self.buttons[name].setEnabled(bool(names))
        self.buttons["Label in 3-D"].setVisible(bool(studio.picture and studio.picture.is_volume))
        self.bar.setValue(round(100 * (studio.share_run or 0)))
        self.bar.setVisible(running)
        self.buttons["Stop"].setVisible(running)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        window = self.parentWidget()
        while window and not isinstance(window, QMainWindow):
            window = window.parentWidget()
        if window and self.studio.window is None:
            studio = self.studio
            studio.guard(window)
            window.destroyed.connect(lambda: _studios.pop(id(studio.viewer), studio).stop())

    def _button(self, text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
        self.buttons[text] = button = QPushButton(text, self, toolTip=tip)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the space bar pans the view
        button.clicked.connect(lambda: action())
        return button

    def _show(self, index: int) -> None:
        self.studio.say("")
        self.studio.show(self.studio.project.pictures[index])

    def _switch(self, name: str, on: bool) -> None:
        self.studio.canvas.restore()
        if layer := self.studio.canvas.layers.get(name):
            layer.visible = on

    def _add_images(self) -> None:
        kinds = f"Images ({' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)})"
        if paths := QFileDialog.getOpenFileNames(self, "Add images", "", kinds)[0]:
            self.studio.open([Path(path) for path in paths])

    def _use_layers(self) -> None:
        layers = self.studio.viewer.layers
        self.studio.use_layers([layer for layer in layers if layer in layers.selection])

    def _save_as(self) -> None:
        if folder := self.studio.ask_folder("Save in an empty folder"):
            self.studio.save(folder)

    def _reopen(self) -> None:
        if folder := self.studio.ask_folder("Open saved strokes"):
            self.studio.reopen(folder)

    def _run(self) -> None:
        inputs = self.studio.ask_folder("The folder of images to label")
        if inputs and (output := self.studio.ask_folder("The folder to put their labels in")):
            self.studio.run(inputs, output)


def _heading(text: str) -> QLabel:
    return QLabel(f"<b>{text}</b>")


def open_window(inputs: Sequence[Path] = (), layers: Layers | None = None) -> Panel:
    """A napari window with the panel. `napari.run()` then keeps it open."""
    viewer = napari.Viewer(title="torchtex paint")
    panel = Panel(viewer, begin=not inputs)
    viewer.window.add_dock_widget(panel, name="torchtex", area="right")
    if inputs:
        panel.studio.open(inputs, layers)
    return panel
