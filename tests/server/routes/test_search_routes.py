import re
import shutil

import pytest

from tests.server.helpers import make_uploads, open_client, open_test_client
from traitface import build_index
from traitface.search.index import ReloadingIndex
from traitface.server.routes.api import create_api_router
from traitface.server.routes.search_page import HitRegistry, create_search_page_router


def test_search_routes_serve_no_image_when_file_is_replaced(
    default_model, hopper_image, composite_image, tmp_path
):
    (tmp_path / "photos").mkdir()
    path = shutil.copy(hopper_image, tmp_path / "photos/a.jpg")
    build_index(tmp_path / "photos", tmp_path / "index", model=default_model)
    index, probe = ReloadingIndex(tmp_path / "index", default_model), make_uploads(like=hopper_image)
    with open_test_client(
        create_api_router(default_model, index), create_search_page_router(index, HitRegistry())
    ) as client:
        hit_id = re.search(r"#hit=(\w+)", client.post("/page/hits", files=probe).json()["html"])[1]
        assert client.get(f"/page/hits/{hit_id}/original").status_code == 200
        shutil.copy(composite_image, path)
        for view in ("preview", "original"):
            assert "changed since indexing" in client.get(f"/page/hits/{hit_id}/{view}").json()["detail"]
        html = client.post("/page/hits", files=probe).json()["html"]
        assert "changed since indexing" in html and "<img" not in html and "%" not in html
        (hit,) = client.post("/api/search", files=probe).json()
        assert (hit["status"], hit["verdict"]) == ("changed", "inconclusive")


@pytest.mark.parametrize("view", ["", "/preview", "/original"])
def test_hit_routes_need_token_and_known_id(server_url, view):
    with open_client(server_url) as client, open_client(server_url, headers={}) as anonymous_client:
        html = client.post("/page/hits", data={"query": "smiling", "top": 1}).json()["html"]
        path = f"/page/hits/{re.search(r'#hit=(\w+)', html)[1]}{view}"
        assert client.get(path).status_code == 200
        assert anonymous_client.get(path).status_code == 401
        assert client.get(f"/page/hits/two.png{view}").json()["code"] == "not_found"
