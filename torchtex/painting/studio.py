"""What the panel's controls do. A studio lasts as long as its window, so closing the panel loses nothing."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Image
from qtpy.QtCore import QCoreApplication, QEvent, QObject, Qt, Signal
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from torchtex.files.raster import Layers
from torchtex.painting.canvas import STROKES, Canvas, bands_of, shown_bands
from torchtex.painting.labeller import Labeller, Progress, Superseded
from torchtex.painting.pictures import Picture, pictures_in
from torchtex.painting.project import INDEX, MODEL, Project
from torchtex.runs.run import process_files
from torchtex.runs.segmenting import Segment
from torchtex.segmenter import Segmenter

RING = 16  # pixels, around a suggested place
ABOUT_THE_SAMPLE = "This sample has one stroke for each class. Click a class, and paint where it is missed."
Button = QMessageBox.StandardButton


class Studio(QObject):
    """Its methods return at once. Files are read, fitted to and written on other threads."""

    changed = Signal()  # anything that the panel shows
    _called = Signal(object)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer, self.project, self.window = viewer, Project(), None
        self.model: Segmenter | None = None
        self.shares: dict[int, float] = {}
        self.status = ""  # what the labeller is at
        self.notice = ""  # what came of the user's last action, until the next stroke
        self.share_run: float | None = None  # of a folder, while the model runs on it
        self.canvas = Canvas(viewer, self.follow, self.say)
        self.labeller = Labeller(self._later(self._progressed), self._later(self._failed))
        self._files, self._runs = (
            ThreadPoolExecutor(1, "torchtex files"),
            ThreadPoolExecutor(1, "torchtex run"),
        )
        self._awaited = 0
        self._running = self._may_close = False
        self._called.connect(self._call, Qt.ConnectionType.QueuedConnection)
        QCoreApplication.instance().aboutToQuit.connect(self.stop)

    @property
    def picture(self) -> Picture | None:
        return self.canvas.overlay.picture if self.canvas.overlay else None

    @property
    def busy(self) -> bool:
        return self.labeller.busy or self._awaited > 0

    def say(self, notice: str) -> None:
        self.notice = notice
        self.changed.emit()

    def begin(self) -> None:
        """With the viewer's image, or if it has none, the sample."""
        images = [layer for layer in self.viewer.layers if isinstance(layer, Image)]
        if len(images) > 1:
            self.say(
                "Select an image's layer, or those of all its channels, and press “Use selected layers”."
            )
        elif images:
            self.use_layers(images)
        else:
            self._apart(Project.sample, self._start)

    def open(self, inputs: Sequence[Path], layers: Layers | None = None) -> None:
        """Images and folders of them, or a folder that `save` wrote."""
        if len(inputs) == 1 and (inputs[0] / INDEX).is_file():
            self.reopen(inputs[0])
        else:
            self._apart(partial(pictures_in, inputs, layers), self.add)

    def reopen(self, folder: Path) -> None:
        self._when_saved(lambda: self._apart(partial(Project.open, folder), self._start))

    def use_layers(self, layers: Sequence[Any]) -> None:
        """As the bands of one image."""
        if not (images := [layer for layer in layers if isinstance(layer, Image)]):
            self.say("Select an image in the list of layers first.")
            return
        for picture in self.project.pictures:
            if self.canvas.adopted.get(picture) == images:
                self.show(picture)
                return
        try:
            picture = Picture.of_bands(images[0].name, bands_of(images))
        except ValueError as error:
            self._failed(error)
            return
        self.canvas.adopt(picture, images)
        self.add([picture])

    def add(self, pictures: Sequence[Picture]) -> None:
        def add_to(project: Project) -> None:
            first = project.add_pictures(pictures)[0]
            while len(project.classes) < 2:
                project.add_class()
            self._start(project, first)

        if self.project.is_sample:
            self._when_saved(lambda: self._call(partial(add_to, Project())))
        else:
            self._call(partial(add_to, self.project))

    def show(self, picture: Picture, then: Callable[[], object] = lambda: None) -> None:
        def shown(bands: list[Any]) -> None:
            if picture in self.project.pictures:
                self.canvas.clear_ring()
                self.canvas.show(picture, bands)
                self.shares = {}
                self.follow(False)
                then()
                self.changed.emit()

        self._apart(list if picture in self.canvas.adopted else partial(shown_bands, picture), shown)

    def follow(self, edited: bool) -> None:
        if edited:
            self._later(self.canvas.clear_ring)()  # not while napari is still handling the stroke
            self.say("")
        if self.canvas.overlay:
            self.labeller.follow(self.project, self.canvas.overlay, self.canvas.view(), edited)

    def choose_class(self, value: int) -> None:
        if self.picture and not self.canvas.has_image:
            self.show(self.picture)
        if self.picture and STROKES not in self.canvas.layers:
            self.say("")
        self.canvas.choose(value)
        self.changed.emit()

    def add_class(self) -> None:
        def add() -> None:
            value = self.project.add_class()
            self.canvas.colour(self.project.classes)
            self.choose_class(value)

        self._call(add)

    def recolour_class(self, value: int, colour: int) -> None:
        self.project.classes[value].colour = colour
        self.canvas.colour(self.project.classes)
        self.changed.emit()

    def remove_class(self, value: int) -> None:
        question = f"Remove “{self.project.classes[value].name}”, and its strokes on every image?"
        if self.project.has_strokes(value) and self.ask(question, Button.Yes | Button.Cancel) != Button.Yes:
            return
        self.project.remove_class(value)
        self.canvas.colour(self.project.classes)
        if self.project.classes:
            self.choose_class(min(self.project.classes))
        self.follow(True)

    def choose_recipe(self, recipe: str) -> None:
        self.project.recipe = recipe
        self.follow(True)

    def suggest(self) -> None:
        project = self.project

        def find() -> tuple[int, tuple[int, ...]]:
            self.labeller.model(project)
            return self.labeller.trainer(project).suggest()

        def go(found: tuple[int, tuple[int, ...]]) -> None:
            if project.pictures[found[0]] is not self.picture:
                self.show(project.pictures[found[0]], partial(go, found))
                return
            self.canvas.go_to(found[1], RING)
            self.say("Choose the class that lies in the yellow ring, and paint some of it there.")

        self._with_labeller(find, go)

    def fit_volumes(self) -> None:
        if self.picture and (layer := self.canvas.layers.get(STROKES)):
            spacing = self.picture.header.spacing
            sides, unit = (spacing.sides, spacing.unit) if spacing and spacing.z else (tuple(layer.scale), "")
            done = "These are a volume model's labels. It is saved and run, until you paint again."
            self._with_labeller(
                partial(self.labeller.fit_volumes, self.project, sides, unit), lambda _: self.say(done)
            )

    def save(self, folder: Path | None = None, then: Callable[[], object] = lambda: None) -> None:
        """The strokes go first and do not wait for a fit. `then` follows if they are safe."""
        project, folder = (
            self.project,
            folder or self.project.folder or self.ask_folder("Save in an empty folder"),
        )
        if folder is None:
            return

        def save_model() -> str:
            try:
                project.save_model(self.labeller.model(project), folder)
            except Exception as error:
                return f"The strokes are saved in {folder}, but no model. {_sentence(error)}"
            return f"The strokes and {MODEL} are saved in {folder}."

        def saved(notice: str) -> None:
            self.say(notice)
            then()

        def failed(error: Exception) -> None:
            self.say(f"Not saved. {_sentence(error)} Your strokes are still here: try “Save as…”.")

        self.say("Saving…")
        self._apart(
            partial(project.save_strokes, folder), lambda _: self._with_labeller(save_model, saved), failed
        )

    def run(self, inputs: Path, output: Path) -> None:
        """As `torchtex segment` does. It can be stopped, and goes on from there the next time."""
        project, failures = self.project, list[Exception]()
        layers = self.picture.header.layers if self.picture else None

        def advance(share: float) -> None:
            if not self._running:
                raise Superseded("Stopped. Run it again to do the rest.")
            self._later(self._ran)(share)

        def segment(job: Segment) -> str:
            options: dict[str, Any] = {"device": self.labeller.device, "workers": 0, "layers": layers}
            report = process_files(
                job, inputs, output, progress=False, on_progress=advance, on_error=failures.append, **options
            )
            notice = f"The labels of {len(report.written | report.kept)} images are in {output}."
            return notice + (f" {len(failures)} failed. {_sentence(failures[0])}" if failures else "")

        def ended(result: str | Exception) -> None:
            self._running, self.share_run = False, None
            self.say(result if isinstance(result, str) else _sentence(result))

        def start(job: Segment) -> None:
            self._apart(partial(segment, job), ended, ended, self._runs.submit)

        self._running = True
        self._ran(0)
        self._with_labeller(lambda: Segment(project.named(self.labeller.model(project))), start, ended)

    def stop_run(self) -> None:
        self._running = False

    def stop(self) -> None:
        self.labeller.stop()
        self.stop_run()

    def guard(self, window: QWidget) -> None:
        """Ask before this window closes on unsaved strokes."""
        if self.window is None:
            self.window = window
            window.installEventFilter(self)

    def eventFilter(self, window: Any, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close:
            return False
        if self._may_close or not self.project.has_unsaved_work():
            self._may_close = False
            return False

        def close() -> None:
            self._may_close = True
            window.close()

        event.ignore()
        self._when_saved(self._later(close))
        return True

    def ask(self, question: str, buttons: Any) -> Any:
        box = QMessageBox(QMessageBox.Icon.Question, "torchtex", question, buttons, self.window)
        box.setTextFormat(Qt.TextFormat.PlainText)
        return Button(box.exec())

    def ask_folder(self, purpose: str) -> Path | None:
        return Path(chosen) if (chosen := QFileDialog.getExistingDirectory(self.window, purpose)) else None

    def _when_saved(self, then: Callable[[], object]) -> None:
        answer = Button.Discard
        if self.project.has_unsaved_work():
            answer = self.ask("Save your strokes first?", Button.Save | Button.Discard | Button.Cancel)
        if answer == Button.Save:
            self.save(then=lambda: self._when_saved(then))  # more may have been painted meanwhile
        elif answer == Button.Discard:
            then()

    def _start(self, project: Project, picture: Picture | None = None) -> None:
        if project is not self.project:
            self.project, self.model = project, None
            self.labeller.stop()
        self.canvas.colour(project.classes)
        self.say(ABOUT_THE_SAMPLE * project.is_sample)
        painted = (picture for picture in project.pictures if picture.strokes is not None)
        self.show(picture or next(painted, project.pictures[0]))

    def _progressed(self, progress: Progress) -> None:
        if progress.changed and progress.changed[0] is self.canvas.overlay:
            self.canvas.redraw(progress.changed[1])
            return
        if progress.model or progress.shares is not None:
            self.model = progress.model
        if progress.shares is not None:
            self.shares = progress.shares
        # napari's own controls, and undoing, can paint a value that has no class.
        values = self.model.values.tolist() if self.model else []
        for value in [v for v in values if v not in self.project.classes and self.project.has_strokes(v)]:
            self.project.add_class(value=value)
            self.canvas.colour(self.project.classes)
        self.status = progress.message
        self.changed.emit()

    def _ran(self, share: float) -> None:
        if self._running:
            self.share_run = share
            self.changed.emit()

    def _failed(self, error: Exception) -> None:
        self.status = ""
        self.say(_sentence(error))

    def _with_labeller(
        self,
        work: Callable[[], Any],
        then: Callable[[Any], object],
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        self._apart(work, then, failed, self.labeller.submit)
        self.follow(False)  # labelling gave way

    def _apart(
        self,
        work: Callable[[], Any],
        then: Callable[[Any], object],
        failed: Callable[[Exception], object] | None = None,
        submit: Callable[[Callable[[], None]], object] | None = None,
    ) -> None:
        """Do `work` on another thread, and go on with its result on the window's."""

        def finish(ending: Callable[[Any], object], result: Any) -> None:
            try:
                ending(result)
            finally:
                self._awaited -= 1

        def attempt() -> None:
            try:
                self._later(finish)(then, work())
            except Exception as error:
                self._later(finish)(failed or self._failed, error)

        self._awaited += 1
        (submit or self._files.submit)(attempt)

    def _later(self, function: Callable[..., object]) -> Callable[..., None]:
        """`function`, for any thread to call. It runs on the window's."""
        return lambda *arguments: self._called.emit(partial(function, *arguments))

    def _call(self, function: Callable[[], object]) -> None:
        try:
            function()
        except (ValueError, OSError, MemoryError) as error:
            self._failed(error)


def _sentence(error: Exception) -> str:
    named = isinstance(error, OSError) and error.filename is not None
    text = f"{error.filename}: {error.strerror}" if named else str(error) or type(error).__name__  # type: ignore[attr-defined]
    first = text.split(maxsplit=1)[0]
    return (text[0].upper() + text[1:] if first.isalpha() else text).removesuffix(".") + "."
