import gc
import importlib
import sys
from unittest.mock import Mock

import pytest

from alkit.cli.imports import import_for_good


@pytest.fixture
def freeze(monkeypatch, edit_plugin):
    monkeypatch.setattr(gc, "freeze", Mock())
    monkeypatch.syspath_prepend(".")
    edit_plugin("heavy", "import gc\ncollecting = gc.isenabled()")
    return gc.freeze


def test_the_collector_pauses_only_while_a_command_imports(monkeypatch, edit_plugin, freeze):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    import_for_good("heavy")
    assert not sys.modules["heavy"].collecting and gc.isenabled() and freeze.call_count == 1
    edit_plugin("heavy", "import not_installed")
    with pytest.raises(ModuleNotFoundError):
        import_for_good("heavy")
    assert gc.isenabled() and freeze.call_count == 1


def test_a_program_that_has_torch_keeps_its_collector(monkeypatch, freeze):
    importlib.import_module("torch")
    import_for_good("heavy")
    assert "heavy" not in sys.modules and not freeze.called
