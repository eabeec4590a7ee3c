"""Slicer's `qt` module, as a strict proxy over real PySide6 widgets that behaves as PythonQt does.

A Qt property is a value and not a method, an unknown attribute cannot be set, enums are integers, signals connect by
signature, and a slot gets as many arguments as it takes. `slot_errors` keeps the exceptions that Qt discards.
"""

import enum
import inspect
import os
import sys
from pathlib import PurePath

import numpy as np
from PySide6 import QtCore, QtGui, QtWidgets

slot_errors = []
_DROPS_ITS_OUT_PARAMETER = {"getOpenFileNames", "getSaveFileName"}


class _Enum(int):
    def __new__(cls, member):
        instance = super().__new__(cls, member.value)
        instance.member = member
        return instance


class Proxy:
    def __init__(self, real):
        object.__setattr__(self, "real", real)

    def __getattr__(self, name):
        if _has_property(self.real, name):
            return wrap(self.real.property(name))
        attribute = getattr(self.real, "exec" if name == "exec_" else name)
        if isinstance(attribute, QtCore.SignalInstance):
            return _Signal(self, name)
        if callable(attribute) and not isinstance(attribute, enum.Enum):
            return lambda *arguments: _call(attribute, name, arguments)
        return wrap(attribute)

    def __setattr__(self, name, value):
        if not _has_property(self.real, name):
            raise AttributeError(f"{name} does not exist on {type(self.real).__name__}")
        needs_truncation = isinstance(value, float) and type(self.real.property(name)) is int
        self.real.setProperty(name, int(value) if needs_truncation else unwrap(value))

    def __eq__(self, other):
        return isinstance(other, Proxy) and self.real is other.real

    def __hash__(self):
        return id(self.real)

    def className(self):  # noqa: N802
        return self.real.metaObject().className()

    def findChildren(self, class_name):  # noqa: N802
        return [Proxy(child) for child in self.real.findChildren(QtCore.QObject) if child.inherits(class_name)]

    def connect(self, signature, slot):
        if self.real.metaObject().indexOfSignal(signature) < 0:
            slot_errors.append(LookupError(f"{self.className()} has no signal {signature}"))
            return False
        name, parameter_types = signature[:-1].split("(")
        count = _count_accepted_arguments(slot, len(parameter_types.split(",")) if parameter_types else 0)

        def call_slot(*arguments):
            try:
                slot(*map(wrap, arguments))
            except Exception as error:
                sys.excepthook(type(error), error, error.__traceback__.tb_next)  # PythonQt calls PyErr_Print
                slot_errors.append(error)

        getattr(self.real, name).connect([lambda: call_slot(), lambda first: call_slot(first)][count])
        return True


class _Signal:
    def __init__(self, owner, name):
        meta = owner.real.metaObject()
        signatures = (
            bytes(meta.method(index).methodSignature().data()).decode() for index in range(meta.methodCount())
        )
        longest_signature = max((signature for signature in signatures if signature.startswith(f"{name}(")), key=len)
        self.connect = lambda slot: owner.connect(longest_signature, slot)


class _ObjectSubclass(Proxy):
    """The base of a Python subclass of QObject, which overrides `eventFilter` and can have attributes of its own."""

    __setattr__ = object.__setattr__

    def __init__(self):
        super().__init__(_EventFilter(self))


class _EventFilter(QtCore.QObject):
    def __init__(self, subclass_instance):
        super().__init__()
        self._subclass_instance = subclass_instance

    def eventFilter(self, watched, event):  # noqa: N802
        try:
            return self._subclass_instance.eventFilter(wrap(watched), wrap(event))
        except Exception as error:
            slot_errors.append(error)
            return False


class _Class:
    def __init__(self, real):
        self._real = real

    def __call__(self, *arguments):
        return _call(self._real, "", arguments)

    def __mro_entries__(self, _):
        assert self._real is QtCore.QObject, "only QObject can be subclassed"
        return (_ObjectSubclass,)

    def __getattr__(self, name):
        attribute = getattr(self._real, name)
        if isinstance(attribute, enum.Enum):
            return _Enum(attribute)
        return lambda *arguments: _call(attribute, name, arguments)


def wrap(value):
    if isinstance(value, enum.Enum):
        return _Enum(value)
    if isinstance(value, list):
        return tuple(map(wrap, value))
    is_qt = any(base.__module__.startswith("PySide6") for base in type(value).__mro__)
    return Proxy(value) if is_qt else value


def unwrap(value):
    if isinstance(value, Proxy):
        return value.real
    if isinstance(value, _Enum):
        return value.member
    if isinstance(value, PurePath):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _call(function, name, arguments):
    result = function(*map(unwrap, arguments))
    return wrap(result[0] if name in _DROPS_ITS_OUT_PARAMETER else result)


def _has_property(real, name):
    return isinstance(real, QtCore.QObject) and real.metaObject().indexOfProperty(name) >= 0


def _count_accepted_arguments(slot, available_count):
    if not (inspect.isfunction(slot) or inspect.ismethod(slot)) or slot.__code__.co_flags & inspect.CO_VARARGS:
        return available_count
    return min(available_count, slot.__code__.co_argcount - inspect.ismethod(slot))


def __getattr__(name):
    for module in (QtWidgets, QtGui, QtCore):
        if name.startswith("Q") and hasattr(module, name):
            return _Class(getattr(module, name))
    raise AttributeError(name)
