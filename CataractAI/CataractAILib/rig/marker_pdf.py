"""The printable PDF of the tool markers and the camera calibration board, drawn to scale for A4 and Letter paper."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path as VectorPath

from CataractAILib.core.constants import TITLES
from CataractAILib.core.files import write_atomically
from CataractAILib.domain.transform_names import find_tool_for_frame
from CataractAILib.errors import InputError
from CataractAILib.tracking.markers.board import BOARD_SQUARES, SQUARE_MM, create_calibration_board
from CataractAILib.tracking.markers.layout import ARUCO_DICTIONARY_NAME, ArucoMarker, get_aruco_dictionary

PAGE_MM = (210.0, 279.4)  # A4's width and Letter's height
_MM_PER_INCH = 25.4
_SIZE_RANGES_MM = {"tool": (8, 40), "reference": (20, 70)}
_CELLS_PER_MARKER = 8  # six code cells, and a black border on each side
_CELLS_PER_BOARD_SQUARE = 8


def write_marker_pdf(path: Path, markers: list[ArucoMarker]) -> None:
    """Write the page of `markers` and the page of the calibration board."""
    metadata = {"Title": "CataractAI markers"}
    with write_atomically(path) as temporary_path, PdfPages(temporary_path, metadata=metadata) as pages:
        pages.savefig(draw_marker_page(markers))
        pages.savefig(draw_board_page())


def draw_marker_page(markers: list[ArucoMarker]) -> Figure:
    """Draw `markers`, of which the first is the reference."""
    reference, *tools = markers
    for kind, marker in ("reference", reference), ("tool", tools[0]):
        min_mm, max_mm = _SIZE_RANGES_MM[kind]
        if not min_mm <= marker.size_mm <= max_mm:
            raise InputError(f"the {kind} marker size must be {min_mm} to {max_mm} mm, got {marker.size_mm:g} mm")
    page, axes = _create_page(
        "Tool markers", "Cut on the grey lines, and glue each marker to something flat and stiff."
    )
    for index, marker in enumerate(tools):
        row, column = divmod(index, 3)
        _draw_marker(axes, marker, 45 + 60 * column, 68 + 65 * row)
    _draw_marker(axes, reference, PAGE_MM[0] / 2, 214)
    return page


def draw_board_page() -> Figure:
    """Draw the ChArUco board for camera calibration."""
    instructions = "Glue it flat, and film it near and far, tilted to every side."
    page, axes = _create_page("Camera calibration board", instructions)
    column_count, row_count = BOARD_SQUARES
    image_size = (column_count * _CELLS_PER_BOARD_SQUARE, row_count * _CELLS_PER_BOARD_SQUARE)
    cells = create_calibration_board().generateImage(image_size)
    left = (PAGE_MM[0] - column_count * SQUARE_MM) / 2
    _draw_cells(axes, cells, left, 44, SQUARE_MM / _CELLS_PER_BOARD_SQUARE)
    return page


def _create_page(title: str, instructions: str) -> tuple[Figure, Axes]:
    """Create a page with a heading and a scale bar. Its axes are in millimeters from the top left corner."""
    page = Figure(figsize=(PAGE_MM[0] / _MM_PER_INCH, PAGE_MM[1] / _MM_PER_INCH))
    axes = page.add_axes((0, 0, 1, 1), xlim=(0, PAGE_MM[0]), ylim=(PAGE_MM[1], 0))
    axes.set_axis_off()
    axes.text(20, 19, f"CataractAI: {title.lower()}", size=14, weight="bold")
    axes.text(20, 26, instructions, size=9)
    axes.text(124, 34, "100 mm when printed at actual size", size=9)
    axes.hlines(34, 20, 120, color="black", linewidth=0.6)
    axes.vlines(np.arange(20, 121, 10), 31.5, 34, color="black", linewidth=0.6)
    return page, axes


def _draw_marker(axes: Axes, marker: ArucoMarker, x: float, y: float) -> None:
    """Draw `marker` centered on (`x`, `y`), with a cut line and a label."""
    cell_mm = marker.size_mm / _CELLS_PER_MARKER
    half_size = marker.size_mm / 2
    cells = get_aruco_dictionary(ARUCO_DICTIONARY_NAME).generateImageMarker(marker.id, _CELLS_PER_MARKER)
    _draw_cells(axes, cells, x - half_size, y - half_size, cell_mm)
    cut_offset = half_size + cell_mm  # Detection needs a white margin.
    cut_corner = (x - cut_offset, y - cut_offset)
    axes.add_patch(Rectangle(cut_corner, 2 * cut_offset, 2 * cut_offset, fill=False, edgecolor="0.8", linewidth=0.4))
    title = TITLES.get(find_tool_for_frame(marker.frame) or "", marker.frame)
    axes.text(x, y + cut_offset + 2, f"{title}\nid {marker.id}, {marker.size_mm:g} mm", size=8, ha="center", va="top")


def _draw_cells(axes: Axes, cells: np.ndarray, left: float, top: float, cell_mm: float) -> None:
    """Draw the black cells as one compound path, so that no hairlines appear between them."""
    unit_square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    black_cells = np.argwhere(cells.T == 0)
    corners = (black_cells[:, None] + unit_square) * cell_mm + (left, top)
    axes.add_patch(PathPatch(VectorPath.make_compound_path_from_polys(corners), color="black", linewidth=0, snap=False))
