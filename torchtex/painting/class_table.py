"""The panel's list of classes: each one's colour, name, share and held-out score."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QColorDialog, QHeaderView, QTableWidget, QTableWidgetItem

from torchtex.painting.canvas import STROKES
from torchtex.painting.studio import Studio

COLUMNS = {
    "Class": "Click a class to paint with it. Double-click to rename it.",
    "Share": "How much of this image, or of this slice, the model gives to the class.",
    "Held out": "Intersection over union, on strokes that were held out of training.\n"
    "It flatters the model until each class has strokes in several places.",
}


class ClassTable(QTableWidget):
    def __init__(self, studio: Studio) -> None:
        super().__init__(0, len(COLUMNS))
        self.studio, self.values = studio, list[int]()
        self.setHorizontalHeaderLabels(list(COLUMNS))
        for column, tip in enumerate(COLUMNS.values()):
            self.horizontalHeaderItem(column).setToolTip(tip)
            mode = QHeaderView.ResizeMode.ResizeToContents if column else QHeaderView.ResizeMode.Stretch
            self.horizontalHeader().setSectionResizeMode(column, mode)
        self.verticalHeader().hide()
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setEditTriggers(QAbstractItemView.EditTrigger.DoubleClicked)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # so that keys still reach napari
        self.cellPressed.connect(lambda row, _: studio.choose_class(self.values[row]))
        self.itemChanged.connect(self._renamed)

    @property
    def chosen(self) -> int | None:
        layer = self.studio.canvas.layers.get(STROKES)
        return int(layer.selected_label) if layer and layer.selected_label in self.values else None

    def refresh(self) -> None:
        classes, model, shares = self.studio.project.classes, self.studio.model, self.studio.shares
        scores = (
            dict(zip(model.values.tolist(), model.validation["iou"], strict=True))
            if model and model.validation and model.classes > 1
            else {}
        )
        self.values = list(classes)
        self.blockSignals(True)
        self.setRowCount(len(classes))
        for row, (value, one) in enumerate(classes.items()):
            figures = (
                "–" if figure is None else f"{figure:.0%}"
                for figure in (shares.get(value), scores.get(value))
            )
            for column, text in enumerate([one.name, *figures]):
                if self.item(row, column) is None:
                    self.setItem(row, column, _cell(column))
                self.item(row, column).setText(text)
            if (name := self.item(row, 0)).data(Qt.ItemDataRole.UserRole) != one.colour:
                swatch = QPixmap(16, 16)
                swatch.fill(QColor(one.colour))
                icon = QIcon(swatch)
                icon.addPixmap(swatch, QIcon.Mode.Selected)  # or Qt would tint it
                name.setIcon(icon)
                name.setData(Qt.ItemDataRole.UserRole, one.colour)
        if self.chosen is None:
            self.clearSelection()
        elif self.state() != QAbstractItemView.State.EditingState:
            self.selectRow(self.values.index(self.chosen))
        self.blockSignals(False)

    def rename(self) -> None:
        if self.chosen:
            self.editItem(self.item(self.values.index(self.chosen), 0))

    def recolour(self) -> None:
        if value := self.chosen:
            colour = QColorDialog.getColor(QColor(self.studio.project.classes[value].colour), self)
            if colour.isValid():
                self.studio.recolour_class(value, colour.rgb() & 0xFFFFFF)

    def remove(self) -> None:
        if self.chosen:
            self.studio.remove_class(self.chosen)

    def _renamed(self, item: QTableWidgetItem) -> None:
        self.studio.project.rename_class(self.values[item.row()], item.text())
        self.refresh()


def _cell(column: int) -> QTableWidgetItem:
    item = QTableWidgetItem()
    if column:
        item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
        item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item
