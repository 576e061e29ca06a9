"""The `serve` command, and the options of every command that starts a server."""

from pathlib import Path
from typing import Annotated

from typer import Option

from traitface.cli.options import (
    DetectorOption,
    IndexModelOption,
)
from traitface.cli.output import print_message

Port = Annotated[int, Option(min=0, max=65535, help="The TCP port, or 0 for any free one.")]
Host = Annotated[str, Option(help="The address to listen on. A non-loopback address needs a token.")]
Token = Annotated[
    str | None,
    Option(envvar="TRAITFACE_TOKEN", help="A secret of 16 characters or more that clients must send."),
]
AllowedHosts = Annotated[
    list[str] | None,
    Option("--allowed-host", metavar="NAME", help="A host name that clients may use. Can be repeated."),
]
RootPath = Annotated[str, Option(metavar="PREFIX", help="The path prefix at a reverse proxy, as in /faces.")]


def serve(
    index: Annotated[Path | None, Option(help="Add a search view for this index.")] = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    token: Token = None,
    allowed_hosts: AllowedHosts = None,
    root_path: RootPath = "",
    model: IndexModelOption = None,
    detector: DetectorOption = None,
) -> None:
    """Start the web page and the HTTP API."""
    from traitface.model.serialization import load_model
    from traitface.search.index import ReloadingIndex
    from traitface.search.model_copy import load_index_model
    from traitface.server.app import create_app, run_server
    from traitface.server.middleware import AccessPolicy
    from traitface.server.routes.api import create_api_router
    from traitface.server.routes.pages import create_page_router

    access = AccessPolicy(host, token, allowed_hosts, root_path, allow_anonymous=index is None)
    loaded_model = (
        load_index_model(index, detector) if index and not model else load_model(model or "default", detector)
    )
    loaded_model.require_verifier()
    loaded_index = ReloadingIndex(index, loaded_model) if index else None
    routers = create_api_router(loaded_model, loaded_index), create_page_router(loaded_model, loaded_index)
    app = create_app(access, *routers, check_storage=loaded_index.get_current if loaded_index else None)
    run_server(app, access, port, print_message)
