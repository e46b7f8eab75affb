"""Finds what a function or class takes with it when it is sent to a job."""

import dis
import inspect
import sys
import types
from collections.abc import Mapping
from typing import Any

_CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}
_GLOBAL_OPCODES = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_GLOBAL"}
_HEAP_TYPE_FLAG = 1 << 9
"""CPython's Py_TPFLAGS_HEAPTYPE, which a type lacks if it is defined statically in C."""


def is_pickled_by_value(definition: Any) -> bool:
    """Return whether cloudpickle sends the code of a function or class, and not only its name."""
    import cloudpickle

    module = getattr(definition, "__module__", None) or "__main__"
    if module == "__main__":
        return True
    for package in cloudpickle.list_registry_pickle_by_value():
        if f"{module}.".startswith(f"{package}."):
            return True
    imported: object = sys.modules.get(module)
    for name in definition.__qualname__.split("."):
        imported = getattr(imported, name, None)
    is_compiled = isinstance(definition, type) and not definition.__flags__ & _HEAP_TYPE_FLAG
    return imported is not definition and not is_compiled


def without_bookkeeping(members: Mapping[str, object]) -> dict[str, object]:
    """Return a class's members, without those that Python adds for its own use."""
    return {name: value for name, value in members.items() if name not in _CLASS_BOOKKEEPING}


def closure_variables(function: types.FunctionType) -> dict[str, object]:
    """Return the variables in a function's closure, by name."""
    variables: dict[str, object] = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # The variable has not been assigned.
            continue
    # From Python 3.14, a class's annotations are a function that holds the class's members.
    if isinstance(members := variables.get("__classdict__"), dict):
        variables["__classdict__"] = without_bookkeeping(members)
    return variables


def _global_names(code: types.CodeType) -> set[str]:
    """Return the global names that a code object uses, including those in nested code."""
    names: set[str] = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname in _GLOBAL_OPCODES:
            names.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= _global_names(constant)
    return names


def globals_used(function: types.FunctionType) -> dict[str, object]:
    """Return the globals of its module that a function uses, as the job gets them, by name."""
    from tasks_pkg.model.values.pickling import sendable_globals

    names = sorted(_global_names(function.__code__) & function.__globals__.keys())
    return sendable_globals(function, {name: function.__globals__[name] for name in names})


def compiled_parts(function: types.FunctionType) -> list[object]:
    """Return the settings and the original of a function from `torch.compile`, or else nothing."""
    from tasks_pkg.model.values.pickling import reduce_compiled

    reduced = reduce_compiled(function)
    return list(reduced[1]) if reduced else []


def global_data_reached(function: types.FunctionType) -> dict[str, object]:
    """Return the outer variables that are not code, such as parsed arguments, that it reaches.

    A function reaches those that it uses itself, and those of any function sent by value that it
    calls.
    """
    data: dict[str, object] = {}
    functions = [function]
    for number, caller in enumerate(functions):  # The list grows as callees are found.
        variables = {} if compiled_parts(caller) else globals_used(caller)
        if number:
            enclosed = _enclosed_in_callee(caller, function.__globals__)
            variables |= {f"{name} of callee {number}": item for name, item in enclosed.items()}
        for name, value in variables.items():
            if isinstance(value, types.FunctionType):
                if is_pickled_by_value(value) and value not in functions:
                    functions.append(value)
            elif not isinstance(value, type | types.ModuleType | types.BuiltinFunctionType):
                # Two modules may each have a global of this name.
                is_taken = data.get(name, value) is not value
                data[f"{caller.__module__}.{name}" if is_taken else name] = value
    return data


def _enclosed_in_callee(callee: types.FunctionType, script: object) -> dict[str, object]:
    """Return the closure of a function of the script, or what a library's wrapper has wrapped."""
    if callee.__globals__ is script:
        return closure_variables(callee)
    wrapped = inspect.unwrap(callee)
    return {"the original": wrapped} if isinstance(wrapped, types.FunctionType) else {}
