"""The extension's own nodes, tracked by reference so that a user's node of the same name is never modified."""

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakSet

import slicer

OWNER_ATTRIBUTE = "CataractAI.Owned"
_node_sets: WeakSet["OwnedNodes"] = WeakSet()


class OwnedNodes:
    """A set of nodes, keyed by class and name, that are removed from the scene together."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str], Any] = {}
        _node_sets.add(self)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._nodes.values())

    def get_or_create(self, class_name: str, name: str, initialize: Callable[[Any], None] = lambda _: None) -> Any:
        """Return the node. It is created on first use, and again if the user has deleted it or closed the scene."""
        node = self._nodes.get((class_name, name))
        if node is None or node.GetScene() is None:
            node = slicer.mrmlScene.AddNewNodeByClass(class_name, name)
            self._nodes[class_name, name] = node
            node.SetAttribute(OWNER_ATTRIBUTE, "true")
            initialize(node)
        return node

    def remove(self) -> None:
        for node in self._nodes.values():
            if node.GetScene() is not None:
                slicer.mrmlScene.RemoveNode(node)
        self._nodes.clear()


def hide_owned_nodes() -> Callable[[], None]:
    """Hide the extension's nodes from editors, and return a function that shows them again.

    Slicer asks "Save before exit?" for any modified node that is not hidden, even if its `SaveWithScene` is off.
    """
    nodes = [node for node_set in _node_sets for node in node_set if not node.GetHideFromEditors()]
    for node in nodes:
        node.HideFromEditorsOn()

    def show_nodes() -> None:
        for node in nodes:
            node.HideFromEditorsOff()

    return show_nodes


def list_user_nodes(class_name: str) -> list[Any]:
    """Return the scene's nodes of `class_name`, excluding hidden nodes and the extension's own."""
    nodes = slicer.util.getNodesByClass(class_name)
    return [node for node in nodes if not node.GetHideFromEditors() and not node.GetAttribute(OWNER_ATTRIBUTE)]


def list_linear_transforms() -> list[Any]:
    """Return the user's linear transforms. The Transforms module creates the base class, not the linear subclass."""
    return [node for node in list_user_nodes("vtkMRMLTransformNode") if node.IsLinear()]
