import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from traitface.utils import parallel


@pytest.mark.parametrize("has_parent_exited", [False, True])
def test_exit_with_parent_waits_on_process_handle_on_windows(has_parent_exited, monkeypatch):
    winapi = Mock(OpenProcess=Mock(side_effect=OSError if has_parent_exited else None))
    monkeypatch.setitem(sys.modules, "_winapi", winapi)
    monkeypatch.setattr(parallel, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(parallel, "os", SimpleNamespace(_exit=sys.exit))
    with pytest.raises(SystemExit):
        parallel._exit_with_parent(1234)
    winapi.OpenProcess.assert_called_once_with(winapi.SYNCHRONIZE, False, 1234)
    expected_calls = [] if has_parent_exited else [((winapi.OpenProcess.return_value, winapi.INFINITE),)]
    assert winapi.WaitForSingleObject.call_args_list == expected_calls
