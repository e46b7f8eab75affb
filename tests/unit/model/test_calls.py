import functools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_pkg import InvalidInput
from tasks_pkg.cache.signature import describe_signature
from tasks_pkg.model.targets.calls import Call

SIGNATURES = ["", "a", "a, b=2", "a, *, b, c=3", "a=1, /, b=2", "a, *b", "a=1, **c", "*, a=1"]


def defined(signature):
    return eval(f"lambda {signature}: None")


@given(
    st.sampled_from(["", "a", "a, b=2", "a, *, b, c=3", "a=1, /, b=2", "*, a=1"]),
    st.lists(st.integers(), max_size=3).map(tuple),
    st.dictionaries(st.sampled_from("abcd"), st.integers()),
)
def test_arguments_get_the_names_that_the_function_would_see(signature, args, kwargs):
    function = eval(f"lambda {signature}: locals()")
    call = Call(function, args, kwargs)
    try:
        seen = function(*args, **kwargs)
    except TypeError:
        with pytest.raises(InvalidInput):
            call.named()
    else:
        assert call.named(defaults=True) == seen


@pytest.mark.parametrize("wrap", [lambda function: function, functools.partial])
def test_any_other_signature_has_another_outline(wrap):
    signatures = [
        *SIGNATURES,
        "b",
        "a=1",
        "a=1.0",
        "a=True",
        "a='1'",
        "a=(1,)",
        "*a",
        "**a",
        "a, /",
    ]
    outlines = {
        describe_signature(Call(wrap(defined(signature)), (), {}), "/root")
        for signature in signatures
    }
    assert len(outlines) == len(signatures)


@pytest.mark.skipif(
    sys.version_info < (3, 14), reason="Earlier versions evaluate annotations at once."
)
def test_an_annotation_may_name_a_type_that_only_type_checkers_import():
    namespace = {}
    exec("def train(model: Module, lr: float = 0.1): pass", namespace)
    call = Call(namespace["train"], ("small",), {})
    assert call.named(defaults=True) == {"model": "small", "lr": 0.1}
    assert call.parameters() == ("model", "lr")
    with pytest.raises(InvalidInput, match="missing a required argument"):
        Call(namespace["train"], (), {}).named()
