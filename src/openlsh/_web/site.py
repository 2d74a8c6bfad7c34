"""What the routes share: the server's parts, who is asking, and the templates."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from openlsh._base.errors import counted
from openlsh._web import memory
from openlsh._web.config import GOOGLE, Config
from openlsh._web.oauth import LoginProvider, XProvider
from openlsh._web.sessions import BrowserSession
from openlsh.stores import MemoryStore, Store

if TYPE_CHECKING:
    from openlsh._jobs.images.index import Index

_templates = Environment(
    loader=PackageLoader("openlsh._web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["counted"] = counted
_templates.globals["visitor"] = None  # As on the page of an error.


class Site:
    """The parts of the server that all requests share."""

    def __init__(self, config: Config, store: Store, images: "Index | None") -> None:
        self.config, self.store, self.images = config, store, images
        self.is_in_memory = isinstance(store, MemoryStore)  # Then a restart loses everything.
        self.login = LoginProvider(config.login) if config.login else None
        self.x = XProvider(config.x) if config.x.client_id else None


@dataclass(frozen=True)
class Visitor:
    """The sender of a request, who reaches the site at `origin`."""

    site: Site
    origin: str
    session: BrowserSession

    @property
    def user(self) -> dict[str, str] | None:
        """The user who is logged in. It is checked each time, in case the allow-list changed."""
        login = self.site.config.login
        user: dict[str, str] | None = self.session.entries.get("user") if login else None
        return user if login and user and login.admits(user) else None

    @property
    def may_use_demo(self) -> bool:
        config = self.site.config
        return bool(self.user) if config.login else config.has_demo

    @property
    def owner(self) -> str:
        """The name that the visitor's run is kept under: the user's, or else the browser's."""
        user = self.user
        return hashlib.sha256(user["id"].encode()).hexdigest() if user else self.session.id

    def page(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        """Render a page for this visitor. Without login, it also gives a new browser its cookie."""
        config = self.site.config
        values |= {"visitor": self, "config": config, "member": self.may_use_demo}
        values["with_google"] = config.login is None or config.login.issuer == GOOGLE
        response = render(template, status, **values)
        if self.session.is_new and not config.login:
            self.session.set_cookie(response)
        return response


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    page = _templates.get_template(template).render(values)
    memory.collect_cycles()  # Jinja's macros keep all the values in one.
    return HTMLResponse(page, status)


async def _anybody(request: Request) -> Visitor:
    site: Site = request.app.state.site
    origin = site.config.origin_for(request.headers["host"])
    session = BrowserSession(site.store, request.cookies, secure=origin.startswith("https:"))
    return Visitor(site, origin, session)


def _member(visitor: Annotated[Visitor, Depends(_anybody)]) -> Visitor:
    if not visitor.site.config.has_demo:
        raise HTTPException(403, "The demo is switched off on this server.")
    if not visitor.may_use_demo:
        detail = "You are not logged in. Go back to the start, and log in."
        if visitor.site.is_in_memory:
            detail += " This server has no store, so after a restart every login and run is gone."
        raise HTTPException(401, detail)
    if visitor.session.is_new:
        raise HTTPException(
            401, f"The demo needs a cookie. Allow it, and start at {visitor.origin}"
        )
    return visitor


async def _body(request: Request, visitor: Annotated[Visitor, Depends(_member)]) -> bytes:
    return await request.body()


# The types of routes' parameters, which FastAPI fills in.
Anybody = Annotated[Visitor, Depends(_anybody)]
Member = Annotated[Visitor, Depends(_member)]  # A visitor who may use the demo. Others are refused.
Upload = Annotated[bytes, Depends(_body)]  # The body, read only once the visitor has been admitted.
