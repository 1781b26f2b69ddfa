"""docs/api.md matches the docstrings, and the docstrings describe every argument."""

import inspect
import re
import runpy
from types import SimpleNamespace

import pytest
from support import REPOSITORY

api = SimpleNamespace(**runpy.run_path(str(REPOSITORY / "docs/make_api.py")))
PUBLIC = {name: item for _, items in api.SECTIONS.values() for name, item in items.items()}


def test_the_page_is_current():
    assert api.PAGE.read_text(encoding="utf-8") == api.page(), "run: python docs/make_api.py"


@pytest.mark.parametrize("name", PUBLIC)
def test_every_argument_is_documented(name):
    item = PUBLIC[name]
    docstring, signature = inspect.getdoc(item), api.signature(item)
    assert docstring
    arguments = set(signature.parameters if signature else ())
    classes = {cls.__name__: cls for cls in api.CLASSES}
    if cls := classes.get(name.partition(".")[0]):
        # A method may describe an argument in a sentence, or leave a shared one to its class.
        class_docs = [base.__doc__ for base in cls.__mro__ if base in api.CLASSES]
        assert arguments <= set(re.findall(r"\w+", " ".join([docstring, *class_docs])))
    else:
        entries = re.findall(r"^    (\w[\w, ]*):", docstring.partition("Args:\n")[2], re.M)
        assert set(re.findall(r"\w+", " ".join(entries))) == arguments
