"""Turns a Python function into a command, so that what runs in a sandbox is linted code.

The function takes along the modules, functions and constants that it names, but not the
variables of a function around it: pass those as arguments. What it returns is printed as JSON.
"""

import inspect
import os
import textwrap


def python(function, *arguments):
    definitions = {}
    _define(function.__name__, function, definitions)
    spelled = ", ".join(_spell(argument, definitions) for argument in arguments)
    call = f"result = {function.__name__}({spelled})"
    report = "if result is not None:\n    import json\n    print(json.dumps(result))"
    return ["python3", "-u", "-c", "\n".join([*definitions.values(), call, report])]


def _spell(value, definitions):
    if inspect.isfunction(value):
        _define(value.__name__, value, definitions)
        return value.__name__
    return repr(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _define(name, value, definitions):
    if name in definitions:
        return
    if inspect.ismodule(value):
        definitions[name] = f"import {value.__name__} as {name}"
    elif inspect.isfunction(value):
        _define_function(name, inspect.unwrap(value), definitions)
    else:
        definitions[name] = f"{name} = {_spell(value, definitions)}"


def _define_function(name, function, definitions):
    source = textwrap.dedent(inspect.getsource(function))
    definitions[name] = ""  # ends the recursion of a function that calls itself
    # The source is compiled afresh, as pytest has rewritten the function's own assertions.
    for used in _names(compile(source, name, "exec")):
        if used in function.__globals__ and not used.startswith("__"):
            _define(used, function.__globals__[used], definitions)
    del definitions[name]  # so that it follows its decorators and defaults
    definitions[name] = source


def _names(code):
    yield from code.co_names
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _names(constant)
